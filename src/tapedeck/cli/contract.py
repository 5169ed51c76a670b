"""`tapedeck contract`"""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from tapedeck.cli import console, options
from tapedeck.cli.console import show_lines
from tapedeck.cli.report_output import ReportFiles, reporting, show_report
from tapedeck.errors import UsageError

contract = typer.Typer(
    help="Derive what each consumer depends on from traffic, and say which consumer a change breaks.\n\n"
    "Example: tapedeck contract build staging.tape -o contracts"
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of contracts.")]
Consumer = Annotated[str | None, typer.Option(metavar="NAME", help="Only this consumer.")]


class Format(StrEnum):
    PACT = "pact"
    OPENAPI = "openapi"


@contract.command()
def build(
    tapes: Annotated[list[Path], typer.Argument(metavar="TAPE...", help="Recordings of the consumers' traffic.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    consumer_header: Annotated[
        str, typer.Option(metavar="NAME", help="The request header that names the consumer.")
    ] = "",
    force: Annotated[bool, typer.Option("--force", help='Rebuild existing contracts, keeping their "uses".')] = False,
) -> None:
    """Write one contract for each consumer on the tapes.

    Example: tapedeck contract build staging.tape -o contracts --consumer-header X-Client
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.contract.build import derive_contracts
    from tapedeck.contract.storage import read_replaceable_contracts, write_contracts
    from tapedeck.contract.summary import build_lines
    from tapedeck.tape.file import Tape

    before = read_replaceable_contracts(output, force=force)
    header = consumer_header or next((each.contract.consumer_header for each in before), "")
    contracts, withheld = console.watch(
        derive_contracts([Tape(path) for path in tapes], load_settings().headers, header)
    )
    show_lines(map(Text, build_lines(write_contracts(contracts, output, before), before, withheld)))
    console.suggest_next(["contract", "check", str(output), "--tape", "NEWER_TAPE"])


@contract.command()
@reporting
@options.connecting
def check(
    folder: Folder,
    tape: Annotated[
        list[Path] | None, typer.Option("--tape", metavar="TAPE", help="Check this recording, and send nothing.")
    ] = None,
    suite: Annotated[
        Path | None, typer.Option("--suite", metavar="SUITE", help="Replay this suite on the target.")
    ] = None,
    consumer: Consumer = None,
    split: options.Split = "canary",
    target: options.Target = None,
    start: options.Start = None,
    ready: options.Ready = None,
    reset: options.Reset = None,
    allow_writes: options.AllowWrites = None,
    timeout: options.Timeout = None,
    concurrency: options.Concurrency = None,
    *,
    connection: options.Connection,
    reports: ReportFiles,
) -> None:
    """Check the shape of newer traffic against the contracts.

    Example: tapedeck contract check contracts --tape newer.tape
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.contract.check import check_against_replay, check_against_tapes
    from tapedeck.contract.storage import read_contracts, select_contracts
    from tapedeck.contract.table import report_of
    from tapedeck.suite.folder import read_suite
    from tapedeck.tape.file import Tape

    if bool(tape) == bool(suite) or (tape and target):
        raise UsageError("give one kind of traffic to check", "pass either --tape TAPE, or --suite SUITE --target URL")
    service = {"target": target, "start": start, "ready": ready, "reset": reset, "allow_writes": allow_writes}
    settings = load_settings(**service, timeout=timeout, concurrency=concurrency, **connection)
    began, everyone = time.monotonic(), read_contracts(folder)
    filed = select_contracts(everyone, consumer)
    if suite:
        checked = console.watch(check_against_replay(filed, everyone, read_suite(suite), settings.for_replay(), split))
    else:
        checked = console.watch(
            check_against_tapes(filed, everyone, [Tape(path) for path in tape or ()], settings.headers)
        )
    report = report_of(checked, str(folder), settings.target if suite else "", time.monotonic() - began)
    show_report(report, reports)
    if report.summary.exit_code == 2:
        raise UsageError(
            "nothing was checked", "the traffic must come from these consumers, on the routes that they call"
        )
    if report.findings and not report.summary.exit_code:
        console.suggest_next(
            ["contract", "build", *(map(str, tape) if tape else ["TAPE"]), "-o", str(folder), "--force"]
        )
    raise typer.Exit(report.summary.exit_code)


@contract.command()
def export(
    folder: Folder,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="A folder for pacts, or a file for OpenAPI.")
    ],
    format: Annotated[Format, typer.Option(help="What to write.")] = Format.PACT,
    provider: Annotated[str, typer.Option(metavar="NAME", help="The name of the service.")] = "provider",
    consumer: Consumer = None,
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
) -> None:
    """Write the contracts as Pact files, or as one OpenAPI 3.1 file.

    Example: tapedeck contract export contracts -o pacts --provider shop
    """
    from tapedeck.contract.export import export_openapi, export_pacts
    from tapedeck.contract.storage import read_contracts, select_contracts
    from tapedeck.model.phrases import list_some

    write = export_pacts if format == Format.PACT else export_openapi
    files, left_out = write(select_contracts(read_contracts(folder), consumer), output, provider, force=force)
    notes = [f"note  left out, since the format cannot say it: {list_some(left_out, 12)}"] * bool(left_out)
    show_lines(map(Text, [*(f"wrote {file}" for file in files), *notes]))
    if format == Format.PACT:
        console.suggest_next(["contract", "verify", str(files[0]), "--target", "URL", "--state-url", "URL"])
    else:
        console.suggest_next(["contract", "openapi", str(output), "--tape", "TAPE"])


@contract.command()
@reporting
@options.connecting
def verify(
    pact: Annotated[Path, typer.Argument(metavar="PACT", help="A Pact file of version 2, 3 or 4.")],
    state_url: Annotated[
        str, typer.Option(metavar="URL", help="Where to post each provider state: a URL, or a path on the target.")
    ] = "",
    target: options.Target = None,
    start: options.Start = None,
    ready: options.Ready = None,
    reset: options.Reset = None,
    allow_writes: options.AllowWrites = None,
    timeout: options.Timeout = None,
    *,
    connection: options.Connection,
    reports: ReportFiles,
) -> None:
    """Verify a pact against a service, with the Pact Foundation's library.

    Example: tapedeck contract verify pacts/web.json --target http://127.0.0.1:8000 --state-url /_pact/state
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.contract.pact.reader import read_pact
    from tapedeck.contract.pact.verify import verify_pact

    service = {"target": target, "start": start, "ready": ready, "reset": reset, "allow_writes": allow_writes}
    report = console.watch(
        verify_pact(read_pact(pact), load_settings(**service, timeout=timeout, **connection).for_replay(), state_url)
    )
    show_report(report, reports)
    raise typer.Exit(report.summary.exit_code)


@contract.command()
@reporting
def openapi(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An OpenAPI 3.0 or 3.1 file, as JSON or YAML.")],
    tape: Annotated[list[Path], typer.Option("--tape", metavar="TAPE", help="The recording to check. Repeatable.")],
    *,
    reports: ReportFiles,
) -> None:
    """Check the responses on a tape against an OpenAPI file.

    Example: tapedeck contract openapi openapi.yaml --tape staging.tape
    """
    from tapedeck.contract.openapi.check import check_openapi
    from tapedeck.contract.openapi.spec import OpenApiSpec
    from tapedeck.tape.file import Tape

    report = console.watch(check_openapi(OpenApiSpec(file), [Tape(path) for path in tape]))
    show_report(report, reports)
    raise typer.Exit(report.summary.exit_code)

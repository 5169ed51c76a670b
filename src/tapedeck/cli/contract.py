"""`tapedeck contract`: build, check and export consumer contracts."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import tapedeck
from tapedeck.cli import console, options
from tapedeck.cli.report_output import ReportFiles, show_report, with_report_flags
from tapedeck.errors import UsageError

contract = typer.Typer(
    help="Derive what each consumer depends on from traffic, and say which consumer a change breaks.\n\n"
    "Example: tapedeck contract build staging.tape -o contracts"
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of contracts.")]
Consumer = Annotated[str | None, typer.Option(metavar="NAME", help="Only this consumer.")]
Dependency = Annotated[str, typer.Option(metavar="NAME", help="Read the service's calls to this dependency.")]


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
    dependency: Dependency = "",
    force: Annotated[bool, typer.Option("--force", help='Rebuild existing contracts, keeping their "uses".')] = False,
) -> None:
    """Write one contract for each consumer on the tapes.

    Example: tapedeck contract build staging.tape -o contracts --consumer-header X-Client
    """
    from tapedeck.report.commands.contracts import build_lines

    with console.progress() as show:
        result = tapedeck.build_contracts(
            tapes, output, consumer_header=consumer_header, dependency=dependency, force=force, on_progress=show
        )
    console.show_lines(build_lines(result))
    console.suggest_next(["contract", "check", str(output), "--tape", "NEWER_TAPE", *_dependency_flag(dependency)])


@contract.command()
@with_report_flags
@options.with_service_flags
def check(
    folder: Folder,
    tape: Annotated[
        list[Path] | None, typer.Option("--tape", metavar="TAPE", help="Check this recording, and send nothing.")
    ] = None,
    suite: Annotated[
        Path | None, typer.Option("--suite", metavar="SUITE", help="Replay this suite on the target.")
    ] = None,
    consumer: Consumer = None,
    dependency: Dependency = "",
    split: options.Split = "canary",
    *,
    service: options.FlagValues,
    concurrency: options.Concurrency = None,
    reports: ReportFiles,
) -> None:
    """Check the shape of newer traffic against the contracts.

    Example: tapedeck contract check contracts --tape newer.tape
    """
    flags: options.FlagValues = service | {"concurrency": concurrency}
    with console.progress() as show:
        report = tapedeck.check_contracts(
            folder,
            tapes=tape or (),
            suite=suite,
            consumer=consumer,
            split=split,
            dependency=dependency,
            on_progress=show,
            **flags,
        )
    show_report(report, reports)
    if report.summary.exit_code == 2:
        hint = "the traffic must come from these consumers, on the routes that they call"
        raise UsageError("nothing was checked", hint)
    if report.findings and not report.summary.exit_code:
        tapes = map(str, tape) if tape else ["TAPE"]
        console.suggest_next(["contract", "build", *tapes, "-o", str(folder), "--force", *_dependency_flag(dependency)])
    raise typer.Exit(report.summary.exit_code)


def _dependency_flag(name: str) -> list[str]:
    return ["--dependency", name] if name else []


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
    from tapedeck.report.commands.contracts import export_lines

    result = tapedeck.export_contracts(
        folder, output, format=format.value, provider=provider, consumer=consumer, force=force
    )
    console.show_lines(export_lines(result))
    if format == Format.PACT:
        console.suggest_next(["contract", "verify", str(result.files[0]), "--target", "URL", "--state-url", "URL"])
    else:
        console.suggest_next(["contract", "openapi", str(output), "--tape", "TAPE"])


@contract.command()
@with_report_flags
@options.with_service_flags
def verify(
    pact: Annotated[Path, typer.Argument(metavar="PACT", help="A Pact file of version 2, 3 or 4.")],
    state_url: Annotated[
        str, typer.Option(metavar="URL", help="Where to post each provider state: a URL, or a path on the target.")
    ] = "",
    *,
    service: options.FlagValues,
    reports: ReportFiles,
) -> None:
    """Verify a pact against a service, with the Pact Foundation's library.

    Example: tapedeck contract verify pacts/web.json --target http://127.0.0.1:8000 --state-url /_pact/state
    """
    with console.progress() as show:
        report = tapedeck.verify_pact(pact, state_url=state_url, on_progress=show, **service)
    show_report(report, reports)
    raise typer.Exit(report.summary.exit_code)


@contract.command()
@with_report_flags
def openapi(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An OpenAPI 3.0 or 3.1 file, as JSON or YAML.")],
    tape: Annotated[list[Path], typer.Option("--tape", metavar="TAPE", help="The recording to check. Repeatable.")],
    *,
    reports: ReportFiles,
) -> None:
    """Check the responses on a tape against an OpenAPI file.

    Example: tapedeck contract openapi openapi.yaml --tape staging.tape
    """
    with console.progress() as show:
        report = tapedeck.check_openapi(file, tape, on_progress=show)
    show_report(report, reports)
    raise typer.Exit(report.summary.exit_code)

"""The commands on tapes: `import`, `export`, `show`, `seal` and `salvage`."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

import tapedeck
from tapedeck.cli import console
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Sanitized
from tapedeck.model.phrases import count_of
from tapedeck.results.tapes import SealSummary

type _Numbered = Iterable[tuple[int, Sanitized]]

_ROWS_PER_PRINT = 200  # a long tape is printed as it is read, without the cost of a print for each row


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="HAR, mitmproxy flows, VCR cassettes or GoReplay files.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="TAPE", help="The tape to write.")],
    host: Annotated[
        list[str] | None,
        typer.Option("--host", metavar="HOST", help="Import this host. It may be repeated, and hold a port or *."),
    ] = None,
    skip_assets: Annotated[
        bool, typer.Option("--skip-assets", help="Leave out scripts, style sheets, fonts and media.")
    ] = False,
    append: Annotated[bool, typer.Option("--append", help="Add to an existing tape.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing tape.")] = False,
) -> None:
    """Make a sanitized tape from traffic that another tool captured.

    Example: tapedeck import session.har -o shop.tape --host api.example.com
    """
    from tapedeck.report.commands.tapes import import_lines

    with console.progress() as show:
        result = tapedeck.import_files(
            files, output, hosts=host or (), skip_assets=skip_assets, force=force, append=append, on_progress=show
        )
    show_sealed(result.sealed)
    console.show_lines(import_lines(result))
    suggest_reduce([output])


def export(
    tape: Annotated[Path, typer.Argument(metavar="TAPE", help="The tape to read.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The HAR file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Write a tape as HAR, for mitmproxy or a browser's network panel.

    Example: tapedeck export shop.tape -o shop.har
    """
    with console.progress() as show:
        report = tapedeck.export_tape(tape, output, force=force, on_progress=show)
    console.out().print(f"{output}: {count_of(report.exported, 'exchange')}")
    if report.withheld:
        console.warn(f"left out {count_of(report.withheld, 'marker')} where the sanitizer had failed")
    console.err().print(Text.assemble(("next:", "bold cyan"), " ", shlex.join(["mitmweb", "-n", "-r", str(output)])))


def show_tape(
    tape: Annotated[Path, typer.Argument(help="The tape to read.", metavar="TAPE")],
    seq: Annotated[int | None, typer.Argument(help="Show this one exchange in full.", metavar="[SEQ]", min=1)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines, one exchange a line.")] = False,
    calls: Annotated[bool, typer.Option("--calls", help="Show the service's calls to its dependencies.")] = False,
) -> None:
    """List the exchanges on a tape, or show one in full.

    Example: tapedeck show shop.tape 12
    """
    from tapedeck.report.commands.tapes import exchange_as_json, exchange_lines

    numbered: _Numbered = enumerate(tapedeck.read_tape(tape, calls=calls), 1)
    if seq:
        numbered = [_find_exchange(numbered, seq, tape)]
    if as_json:
        for number, exchange in numbered:
            print(json.dumps(exchange_as_json(number, exchange)))
        return
    if seq:
        for _, exchange in numbered:
            console.show_lines(exchange_lines(exchange))
    else:
        count = _print_table(numbered)
        console.err().print(_table_footer(tape, count, calls=calls))
    suggest_reduce([tape])


def seal(
    tape: Annotated[Path, typer.Argument(help="The name that the recording was given with -o.", metavar="TAPE")],
    force: Annotated[bool, typer.Option("--force", help="Replace a tape that was written since.")] = False,
) -> None:
    """Write the tape of a recording that was killed, or that ran out of disk.

    Example: tapedeck seal shop.tape
    """
    with console.progress() as show:
        sealed = tapedeck.seal_tape(tape, force=force, on_progress=show)
    show_sealed(sealed)
    if sealed.torn_bytes:
        console.warn(f"the last {sealed.torn_bytes:,} bytes of the recording were not written whole, and are left out")
    suggest_reduce(sealed.tapes)


def salvage(
    tape: Annotated[Path, typer.Argument(help="The damaged tape.", metavar="TAPE")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new tape.", metavar="TAPE")],
    force: Annotated[bool, typer.Option("--force", help="Replace the new tape if it exists.")] = False,
) -> None:
    """Copy the intact exchanges of a damaged tape to a new one.

    Example: tapedeck salvage damaged.tape -o shop.tape
    """
    with console.progress() as show:
        outcome = tapedeck.salvage_tape(tape, output, force=force, on_progress=show)
    if outcome.lost is None:
        lost = "the end of the tape is gone, so the number lost is unknown"
    else:
        lost = f"{outcome.lost:,} lost"
    console.out().print(f"{output}: {count_of(outcome.kept, 'exchange')} kept; {lost}")
    if outcome.header_lost:
        console.warn("the header was damaged: the new tape names no key, and no place where a late secret was found")
    suggest_reduce([output])


def show_sealed(sealed: SealSummary, skipped: Mapping[str, int] | None = None) -> None:
    from tapedeck.report.commands.tapes import sealed_lines

    console.show_lines(sealed_lines(sealed, skipped))
    if sealed.withheld:
        console.warn(f"the sanitizer failed on {count_of(sealed.withheld, 'exchange')}; the tape has a marker for each")


def suggest_reduce(tapes: Sequence[Path]) -> None:
    console.suggest_next(["reduce", *map(str, tapes), "-o", "suite"])


def _find_exchange(numbered: _Numbered, seq: int, tape: Path) -> tuple[int, Sanitized]:
    count = 0
    for count, exchange in numbered:
        if count == seq:
            return seq, exchange
    raise UsageError(f"{tape}: no exchange {seq}; it holds {count:,}", f"list them with: tapedeck show {tape}")


def _print_table(numbered: _Numbered) -> int:
    """Print a row for each exchange, and return the count. Fixed widths let a tape be printed as it is read."""
    from tapedeck.report.commands.tapes import exchange_row

    out = console.out()
    out.print(f"{'seq':>6}  status  {'time':>8}  {'size':>9}  request", style="bold")
    count = 0
    for batch in batched(numbered, _ROWS_PER_PRINT):
        rows = [exchange_row(seq, exchange) for seq, exchange in batch]
        out.print(Text("\n").join(rows))
        count += len(rows)
    return count


def _table_footer(tape: Path, count: int, *, calls: bool) -> str:
    parts = [count_of(count, "call" if calls else "exchange")]
    if count:
        flag = " --calls" if calls else ""
        parts.append(f"one in full: tapedeck show {tape} SEQ{flag}")
    if not calls and _has_calls(tape):
        parts.append("--calls lists the service's calls")
    return " · ".join(parts)


def _has_calls(tape: Path) -> bool:
    return next(tapedeck.read_tape(tape, calls=True), None) is not None

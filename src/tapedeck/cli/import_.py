"""`tapedeck import`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapedeck.cli import console
from tapedeck.cli.sealed import show_sealed, suggest_reduce

if TYPE_CHECKING:
    from tapedeck.importers.run import ImportResult


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="HAR, mitmproxy flows, VCR.py cassettes or GoReplay files.")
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
    from tapedeck.config.settings import load_settings
    from tapedeck.importers.run import import_files

    work = import_files(
        files, output, load_settings(), hosts=host or (), skip_assets=skip_assets, force=force, append=append
    )
    report = console.watch(work)
    show_sealed(report.sealed)
    for line in _details(report):
        console.out().print(line)
    suggest_reduce([output])


def _details(report: "ImportResult") -> Iterator[str]:
    from tapedeck.importers.run import format_host_counts

    has_assets = any(count.assets for count in report.hosts.values())
    yield "hosts imported (--skip-assets leaves out what is static):" if has_assets else "hosts imported:"
    yield from format_host_counts(report.hosts)
    if report.other_hosts:
        yield "hosts left out (--host takes one in):"
        yield from format_host_counts(report.other_hosts)
    for reason, skip in report.skipped.items():
        yield f"{skip.count:,} skipped: {reason} (first: {skip.first})"

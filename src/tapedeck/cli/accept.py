"""`tapedeck accept`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapedeck.cli import console, options
from tapedeck.cli.verdict import show
from tapedeck.errors import UsageError

if TYPE_CHECKING:
    from tapedeck.gate.accept import Chosen
    from tapedeck.gate.proposals import Docket


def accept(
    path: options.SuitePath,
    reason: options.Reason = None,
    finding: Annotated[list[str] | None, typer.Option(metavar="ID", help="Accept this finding.")] = None,
    case: Annotated[list[str] | None, typer.Option(metavar="ID", help="Accept only in this case.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Accept every finding that is waiting.")] = False,
    edits: Annotated[bool, typer.Option("--edits", help="Enter the edits made by hand in the ledger.")] = False,
) -> None:
    """Make differences from the last replay the golden answers, with a reason.

    Example: tapedeck accept tapes/shop --finding 3f9a1c --reason "totals now include tax"
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.accept import choose
    from tapedeck.gate.ledger import record_edits, require_reason
    from tapedeck.gate.proposals import open_docket
    from tapedeck.report.wording import counted
    from tapedeck.suite.folder import read_suite

    why = require_reason(reason)
    if bool(finding or case) + every + edits != 1:
        raise UsageError("say what to accept", "pass --finding and --case, or else --all, or else --edits")
    suite = read_suite(path)
    if edits:
        console.out().print(f"entered {counted(len(record_edits(path, suite, why)), 'edited case')} in the ledger")
        console.suggest_next(["verify", str(path)])
        return
    docket = open_docket(path, suite, load_settings(), case or ())
    apply(path, docket, choose(suite, docket.pending, finding or (), case or ()), why)


def apply(path: Path, docket: "Docket", chosen: "Chosen", why: str) -> None:
    from tapedeck.gate.accept import accept
    from tapedeck.gate.ledger import save_change
    from tapedeck.report.review import accepted_lines, notes_of

    accepted = accept(docket.suite, docket.settings, docket.hearing, chosen)
    save_change(path, docket.suite, accepted.suite, "accept", why, notes_of(accepted))
    waiting = len(docket.proposal.pending(accepted.hearing))
    show(accepted_lines(accepted, waiting))
    console.suggest_next(["review", str(path)] if waiting else docket.proposal.rerun or ["verify", str(path)])

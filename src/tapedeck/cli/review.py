"""The commands that change or check goldens after a replay: `review`, `accept` and `verify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import tapedeck
from tapedeck.cli import console, options
from tapedeck.errors import UsageError
from tapedeck.model.phrases import count_of

if TYPE_CHECKING:
    from tapedeck.model.verdict import Finding
    from tapedeck.results.gate import AcceptResult, Review

_ACTIONS = ("accept", "reject", "skip", "diff", "quit")


class _Decisions(NamedTuple):
    """The ids of the findings that were decided. They are applied together, as one may need another."""

    accepted: list[str]
    rejected: list[str]
    reasons: list[str]
    """Each distinct reason for accepting."""


def review(path: options.SuitePath, reason: options.Reason = None) -> None:
    """Walk through the findings of the last replay, and accept, reject or skip each.

    Example: tapedeck review tapes/shop
    """
    waiting = tapedeck.review_findings(path)
    decisions = _ask_decisions(waiting, (reason or "").strip())
    if decisions.rejected:
        tapedeck.reject_findings(path, decisions.rejected)
        console.out().print(f"rejected {count_of(len(decisions.rejected), 'finding')}, for the service to mend")
    if decisions.accepted:
        accepted = tapedeck.accept_findings(path, "; ".join(decisions.reasons), findings=decisions.accepted)
        _show_accepted(path, accepted)
    else:
        console.out().print("no golden was changed")
        console.suggest_next(waiting.rerun or ["verify", str(path)])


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
    if not edits:
        accepted = tapedeck.accept_findings(
            path, reason or "", findings=finding or (), cases=case or (), everything=every
        )
        _show_accepted(path, accepted)
        return
    if finding or case or every:
        raise UsageError("say what to accept", "pass --finding and --case, or else --all, or else --edits")
    entered = tapedeck.accept_edits(path, reason or "")
    console.out().print(f"entered {count_of(len(entered), 'edited case')} in the ledger")
    console.suggest_next(["verify", str(path)])


def verify(
    path: options.SuitePath,
    log: Annotated[bool, typer.Option("--log", help="Show who changed what, when and why.")] = False,
) -> None:
    """Check that the ledger accounts for every golden. It needs no service.

    Example: tapedeck verify tapes/shop
    """
    from tapedeck.report.commands.review import ledger_lines, unrecorded_lines

    check = tapedeck.verify_ledger(path)
    if log:
        console.show_lines(ledger_lines(check.entries))
    if check.unrecorded:
        console.show_lines(unrecorded_lines(check.unrecorded))
        console.suggest_next(["accept", str(path), "--edits", "--reason", "TEXT"])
        raise typer.Exit(1)
    console.out().print(f"the ledger accounts for {count_of(check.cases, 'case')}", style="bold green")
    console.suggest_on_service("replay", path)


def _ask_decisions(waiting: "Review", given_reason: str) -> _Decisions:
    """Ask about each finding, until the user quits or the input ends."""
    decisions = _Decisions(accepted=[], rejected=[], reasons=[])
    for number, finding in enumerate(waiting.findings, 1):
        action = _ask_action(waiting, finding, number)
        if action == "quit":
            break
        if action == "reject":
            decisions.rejected.append(finding.id)
        elif action == "accept":
            reason = given_reason or _ask_reason(finding)
            if reason is None:
                break
            decisions.accepted.append(finding.id)
            if reason not in decisions.reasons:
                decisions.reasons.append(reason)
    return decisions


def _ask_action(waiting: "Review", finding: "Finding", number: int) -> str:
    from tapedeck.report.commands.review import finding_lines, full_diff

    console.show_lines(finding_lines(finding, number, len(waiting.findings)))
    while True:
        typed = _ask("[a]ccept, [r]eject, [s]kip, full [d]iff or [q]uit? ")
        if typed is None:
            return "quit"
        action = _action_named(typed)
        if action == "diff":
            console.show_lines(full_diff(finding, waiting.headers))
        elif action:
            return action


def _action_named(typed: str) -> str | None:
    """The action that was typed in full or by its first letter."""
    for action in _ACTIONS:
        if typed.lower() in (action, action[0]):
            return action
    return None


def _ask_reason(finding: "Finding") -> str | None:
    """The reason as the ledger is to hold it, or None at the end of the input."""
    while True:
        typed = _ask("why is this change right? ")
        if typed is None:
            return None
        if typed:
            return f"{finding.path}: {typed}"
        console.err().print("the ledger needs a reason")


def _ask(prompt: str) -> str | None:
    """A line of input, or None at its end."""
    console.out().print(prompt, end="")
    line = sys.stdin.readline()
    if not line or not sys.stdin.isatty():
        typer.echo()
    return line.strip() if line else None


def _show_accepted(path: Path, accepted: "AcceptResult") -> None:
    from tapedeck.report.commands.review import accepted_lines

    console.show_lines(accepted_lines(accepted))
    if accepted.waiting:
        console.suggest_next(["review", str(path)])
    else:
        console.suggest_next(accepted.rerun or ["verify", str(path)])

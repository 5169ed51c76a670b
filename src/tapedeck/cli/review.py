"""`tapedeck review`"""

import sys
from collections import defaultdict
from typing import TYPE_CHECKING

import typer

from tapedeck.cli import console, options
from tapedeck.cli.accept import apply
from tapedeck.cli.verdict import show

if TYPE_CHECKING:
    from tapedeck.gate.proposals import Docket
    from tapedeck.model.verdict import Finding

_ACTIONS = ("accept", "reject", "skip", "diff", "quit")


def review(path: options.SuitePath, reason: options.Reason = None) -> None:
    """Walk through the findings of the last replay, and accept, reject or skip each.

    Example: tapedeck review tapes/shop
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.accept import differences_of
    from tapedeck.gate.proposals import open_docket, reject
    from tapedeck.report.wording import counted
    from tapedeck.suite.folder import read_suite

    docket = open_docket(path, read_suite(path), load_settings())
    decided, reasons = _decisions(docket, (reason or "").strip())
    if rejected := decided["reject"]:
        docket = reject(path, docket, rejected)
        console.out().print(f"rejected {counted(len(rejected), 'finding')}, for the service to mend")
    if decided["accept"]:
        apply(path, docket, differences_of(decided["accept"]), "; ".join(reasons))
    else:
        console.out().print("no golden was changed")
        console.suggest_next(docket.proposal.rerun or ["verify", str(path)])


def _decisions(docket: "Docket", reason: str) -> tuple[dict[str, list["Finding"]], list[str]]:
    """The findings by what was decided, and the reasons. They are applied together, since one may need another."""
    decided, reasons = defaultdict(list), []
    for number, finding in enumerate(docket.pending, 1):
        action = _action(docket, finding, number)
        why = reason or (_reason() if action == "accept" else "")
        if action == "quit" or (action == "accept" and not why):
            break
        decided[action].append(finding)
        reasons += [reason or f"{finding.path}: {why}"] * (action == "accept")
    return decided, list(dict.fromkeys(reasons))


def _action(docket: "Docket", finding: "Finding", number: int) -> str:
    from tapedeck.report.review import finding_lines, full_diff

    show(finding_lines(finding, number, len(docket.pending)))
    while True:
        typed = _ask("[a]ccept, [r]eject, [s]kip, full [d]iff or [q]uit? ")
        action = "quit" if typed is None else next((each for each in _ACTIONS if typed.lower() in (each, each[0])), "")
        if action == "diff":
            show(full_diff(finding, docket.settings.headers))
        elif action:
            return action


def _reason() -> str | None:
    while (typed := _ask("why is this change right? ")) == "":
        console.err().print("the ledger needs a reason")
    return typed


def _ask(prompt: str) -> str | None:
    """A line of input, or None at its end."""
    console.out().print(prompt, end="")
    line = sys.stdin.readline()
    if not line or not sys.stdin.isatty():
        typer.echo()
    return line.strip() if line else None

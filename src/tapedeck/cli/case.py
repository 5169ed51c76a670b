"""`tapedeck case`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tapedeck.cli import console, options
from tapedeck.cli.calibrate import confirmed_baseline
from tapedeck.errors import UsageError

case = typer.Typer(help="Add, describe, pin and retire cases.\n\nExample: tapedeck case set tapes/shop 12 --pin")

_DISTURBED = "a write changes what later cases see: give --after a later case"

_Cases = Annotated[list[str], typer.Argument(metavar="CASE...", help="Cases, each by its id or its seq.")]
_Name = Annotated[str | None, typer.Option(metavar="TEXT", help="A name for people.")]
_Note = Annotated[str | None, typer.Option(metavar="TEXT", help="What a reviewer should know.")]
_Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Add this tag.")]
_Provenance = Annotated[
    Literal["observed", "verified", "known-bug"] | None, typer.Option(help="How far its golden can be trusted.")
]


@case.command()
@options.serving
def add(
    path: options.SuitePath,
    request: Annotated[list[str], typer.Argument(metavar="-- CURL...", help="A curl command, or its arguments.")],
    like: Annotated[str, typer.Option(metavar="CASE", help="Borrow this case's headers, and go after it.")] = "",
    after: Annotated[str, typer.Option(metavar="CASE", help="Go after this case. The default is the end.")] = "",
    name: _Name = None,
    note: _Note = None,
    tag: _Tags = None,
    provenance: _Provenance = None,
    reason: options.Reason = None,
    *,
    service: options.Connection,
) -> None:
    """Add a pinned case from a curl-style request. The baseline gives its answer.

    Example: tapedeck case add tapes/shop --target http://127.0.0.1:8000 --start "./serve" -- curl /orders?limit=0
    """
    from tapedeck.config.settings import load_settings
    from tapedeck.gate.add import with_request
    from tapedeck.gate.curate import changed, described
    from tapedeck.gate.curl import read_curl
    from tapedeck.gate.ledger import save_change
    from tapedeck.gate.recalibrate import retaken
    from tapedeck.replay.probes import with_probes
    from tapedeck.replay.selection import find_case
    from tapedeck.suite.folder import read_suite

    old, settings = read_suite(path), load_settings(**service)
    lender, before = (find_case(old, each) if each else None for each in (like, after))
    suite, new = with_request(old, read_curl(request), settings, lender, before)
    suite = changed(
        suite, [new.id], lambda each: described(each, tag or (), name=name, note=note, provenance=provenance)
    )
    disturbs = new.writes and suite.cases[-1].id != new.id
    outcome, fresh = confirmed_baseline(path, suite, settings, advice=_DISTURBED * disturbs)
    if new.id not in outcome.new:
        raise UsageError("nothing was added: a case that it needs gave no value", "replay the suite to see which")
    if disturbs and outcome.holdout_is_red:
        raise UsageError("nothing was added: the holdout does not pass with it", _DISTURBED)
    suite = retaken(suite, fresh, [new.id], settings)
    if (probed := with_probes(suite, settings)) is not suite:  # a probe takes its values from the answer
        outcome, fresh = confirmed_baseline(path, probed, settings)
        suite = retaken(probed, fresh, outcome.new, settings)
    save_change(path, old, suite, "add", reason or note or name or "a boundary case", {new.id: [new.route]})
    answer = find_case(suite, new.id).response.status
    console.out().print(f"added {new.id}: the baseline answers {answer} to {new.request.method} {new.request.target}")
    console.suggest_next(["explain", str(path), new.id])


@case.command("set")
def describe(
    path: options.SuitePath,
    cases: _Cases,
    name: _Name = None,
    note: _Note = None,
    tag: _Tags = None,
    untag: Annotated[list[str] | None, typer.Option(metavar="TAG", help="Remove this tag.")] = None,
    provenance: _Provenance = None,
    pin: Annotated[bool | None, typer.Option("--pin/--unpin", help="Keep it when the suite is reduced anew.")] = None,
) -> None:
    """Give cases a name, a note, tags, a provenance or a pin.

    Example: tapedeck case set tapes/shop post-orders-3f9a --provenance known-bug --note "rounds down" --pin
    """
    from tapedeck.gate.curate import changed, described
    from tapedeck.suite.folder import read_suite, write_suite

    fields = {"name": name, "note": note, "provenance": provenance, "pinned": pin}
    if not tag and not untag and all(value is None for value in fields.values()):
        raise UsageError("say what to set", "pass --name, --note, --tag, --untag, --provenance, --pin or --unpin")
    suite = changed(read_suite(path), cases, lambda each: described(each, tag or (), untag or (), **fields))
    write_suite(suite, path, force=True)
    _done("described", path, cases)


@case.command()
def retire(path: options.SuitePath, cases: _Cases, reason: options.Reason = None) -> None:
    """Stop judging cases. One that writes, or that others need, is still sent.

    Example: tapedeck case retire tapes/shop get-legacy-71c0 --reason "the route is gone"
    """
    _retire(path, cases, reason, for_good=True)
    _done("retired", path, cases)


@case.command()
def restore(path: options.SuitePath, cases: _Cases, reason: options.Reason = None) -> None:
    """Judge retired cases again.

    Example: tapedeck case restore tapes/shop get-legacy-71c0 --reason "the route is back"
    """
    _retire(path, cases, reason, for_good=False)
    _done("restored", path, cases)


def _retire(path: Path, cases: list[str], reason: str | None, *, for_good: bool) -> None:
    from tapedeck.gate.curate import changed, described
    from tapedeck.gate.ledger import require_reason, save_change
    from tapedeck.suite.folder import read_suite

    why, old = require_reason(reason), read_suite(path)
    suite = changed(old, cases, lambda each: described(each, retired=why * for_good))
    save_change(path, old, suite, "retire" if for_good else "restore", why)


def _done(verb: str, path: Path, cases: list[str]) -> None:
    console.out().print(f"{verb} {', '.join(cases)}")
    console.suggest_next(["explain", str(path), cases[0]])

"""Fit a suite to today and to the target's data, with its accounts, seeded ids, moving dates and exclusions."""

import time
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tapedeck.credentials.run_secrets import RunSecrets
from tapedeck.model.rules import Exclude
from tapedeck.model.settings import Adaptations, ReplaySettings
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.values.accounts import with_accounts
from tapedeck.values.format1_addresses import with_current_addresses
from tapedeck.values.moving_dates import shift_dates
from tapedeck.values.password_logins import find_attempts
from tapedeck.values.seed_ids import seed_ids

_BUDGET_SECONDS = 30.0  # of waiting, in one run


def adapt_suite(suite: Suite, rules: Adaptations, now: float | None = None) -> Suite:
    cases = seed_ids(with_current_addresses(suite.cases), rules.seed)
    cases = shift_dates(cases, rules.shift, now or time.time(), suite.utc_offset)
    included = tuple(_with_exclusions(_within_pause_budget(cases), rules.exclude))
    named = (Secret(str(rule.seeded), "personal") for rule in rules.seed if not str(rule.seeded).isdigit())
    secrets = tuple(dict.fromkeys((*suite.secrets, *named)))  # what the user calls seed data is no leak
    return with_accounts(replace(suite, cases=included, secrets=secrets), rules.account)


def secrets_for(adapted: Suite, settings: ReplaySettings, key: bytes | None = None) -> RunSecrets:
    """The secrets of a run. With `[[account]]` rules, the password of a new case may be refused.

    Such a refusal means that its user was given no account, and calibration reports that.
    """
    secrets = RunSecrets(adapted, key, settings=settings.secrets)
    if settings.adaptations.account:
        new = [case for case in adapted.cases if not case.calibrated]
        secrets.may_be_refused = {each.password.name for each in find_attempts(new, adapted.secrets)}
    return secrets


def _with_exclusions(cases: Iterable[Case], rules: Sequence[Exclude]) -> Iterator[Case]:
    """Skip the excluded cases and those that need their values. The reason names the case that was excluded."""
    left_out: dict[str, str] = {}
    for case in cases:
        reasons = (rule.reason for rule in rules if not rule.race_only and rule.covers(case.id, case.route))
        reason = case.skip or next(reasons, "")
        needs = (case.probed, *(link.producer for link in case.links if not link.tentative))
        inherited = next(filter(None, map(left_out.get, needs)), "")
        if reason or inherited:
            left_out[case.id] = f"it needs {case.id}, which is left out: {reason}" if reason else inherited
        yield replace(case, skip=reason or inherited)


def _within_pause_budget(cases: Sequence[Case]) -> list[Case]:
    """Cap the longest pauses at one length, so that all fit the budget. Long recordings pause before every case."""
    pauses = sorted(case.pause for case in cases if case.pause)
    spent = 0.0
    for number, pause in enumerate(pauses):
        cap = (_BUDGET_SECONDS - spent) / (len(pauses) - number)
        if pause > cap:
            return [replace(case, pause=round(min(case.pause, cap), 2)) for case in cases]
        spent += pause
    return list(cases)

"""Find the cases that were refused because their token had expired, and how old it must be for that."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tapedeck.content import jwt
from tapedeck.content.names_and_ids import split_words
from tapedeck.content.value_tree import is_number
from tapedeck.content.view import View
from tapedeck.model.limits import TOKEN_SECONDS
from tapedeck.model.suite import Case, Link

_LIFETIME_WORDS = frozenset({"expires", "ttl", "lifetime", "age"})
_ROUNDING_SECONDS = 1
"""A lifetime is counted in whole seconds, so a token may expire this much sooner than it says."""
_MARGIN_SECONDS = 1.1
"""For the same reason, replay waits a little over a second longer."""


def with_token_ages(cases: Sequence[Case]) -> tuple[Case, ...]:
    """Set `token_age` on each case that was refused for an expired token, so that replay waits for the expiry."""
    by_id = {case.id: case for case in cases}
    return tuple(_with_token_age(case, by_id) for case in cases)


def _with_token_age(case: Case, by_id: Mapping[str, Case]) -> Case:
    if case.response.status not in (401, 403):
        return case
    for link in case.links:
        if not link.is_in_header or link.tentative:
            continue
        producer = by_id[link.producer]
        lifetime = _lifetime(link, producer)
        age = case.started - producer.started
        if 0 < lifetime <= min(age + _ROUNDING_SECONDS, TOKEN_SECONDS):
            return replace(case, token_age=lifetime + _MARGIN_SECONDS)
    return case


def _lifetime(link: Link, producer: Case) -> float:
    """The token's lifetime in seconds, from its claims or else from the answer that issued it. It is 0 if unknown."""
    claims = jwt.claims(link.text) or {}
    if is_number(claims.get("exp")):
        if is_number(claims.get("iat")):
            issued = claims["iat"]
        else:
            issued = producer.started + producer.skew
        return round(float(claims["exp"]) - float(issued))
    lifetimes = []
    for leaf in View(producer.response).leaves:
        if _LIFETIME_WORDS.isdisjoint(split_words(leaf.label)):
            continue
        if str(leaf.value).isdecimal() and int(leaf.value) > 0:
            lifetimes.append(float(leaf.value))
    return min(lifetimes, default=0)

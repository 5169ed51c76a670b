"""Find the cases that were refused because their token had expired, and how old it must be for that."""

from collections.abc import Sequence

from msgspec.structs import replace

from tapedeck.content import jwt
from tapedeck.content.names_and_ids import split_words
from tapedeck.content.value_tree import is_number
from tapedeck.content.view import View
from tapedeck.model.limits import TOKEN_SECONDS
from tapedeck.model.suite import Case, Link

_LIFETIME_WORDS = frozenset({"expires", "ttl", "lifetime", "age"})
_MARGIN_SECONDS = 1.1  # a lifetime is counted in whole seconds


def with_token_ages(cases: Sequence[Case]) -> tuple[Case, ...]:
    """Set `token_age` on each case that was refused for an expired token, so that replay waits for the expiry."""
    by_id = {case.id: case for case in cases}

    def aged(case: Case) -> Case:
        links = (link for link in case.links if link.is_in_header and not link.tentative)
        for link in links if case.response.status in (401, 403) else ():
            producer = by_id[link.producer]
            if 0 < (lifetime := _lifetime(link, producer)) <= min(case.started - producer.started + 1, TOKEN_SECONDS):
                return replace(case, token_age=lifetime + _MARGIN_SECONDS)
        return case

    return tuple(map(aged, cases))


def _lifetime(link: Link, producer: Case) -> float:
    """The token's lifetime in seconds, from its claims or else from the answer that issued it. It is 0 if unknown."""
    claims = jwt.claims(link.text) or {}
    if is_number(claims.get("exp")):
        issued = claims["iat"] if is_number(claims.get("iat")) else producer.started + producer.skew
        return round(float(claims["exp"]) - float(issued))
    named = (leaf for leaf in View(producer.response).leaves if not _LIFETIME_WORDS.isdisjoint(split_words(leaf.label)))
    return min((float(leaf.value) for leaf in named if str(leaf.value).isdecimal() and int(leaf.value)), default=0)

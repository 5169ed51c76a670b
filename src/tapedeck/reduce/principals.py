"""Give all the outside tokens of one principal one name, so that replay asks for a few secrets and not thousands."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from heapq import heappush, heapreplace

from msgspec.structs import replace

from tapedeck.content.words import words
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.redact.principal import expiry, principal_of

_MOST_FIXED_TOKENS = 8
"""A client with no more opaque tokens than this may be acting as that many users."""


def with_principals(suite: Suite, bearers: Mapping[str, str]) -> Suite:
    """`bearers` has the client of each bearer token. A case whose token was refused keeps sending the surrogate."""
    tokens = {s.name: s for s in suite.secrets if s.name and not s.required and _is_token(s, bearers)}
    refused = _refusals(suite.cases, tokens)
    uses: defaultdict[Secret, list[int]] = defaultdict(list)
    for case in suite.cases:
        for name in case.secrets:
            if name in tokens and (case.id, name) not in refused:
                uses[tokens[name]].append(case.seq)
    taken = {secret.name for secret in suite.secrets if secret.name not in tokens}
    names = _names(dict(_groups(uses, bearers)), taken)

    def renamed(secret: Secret) -> Secret:
        client = "" if principal_of(secret.surrogate) else bearers[secret.surrogate]
        return replace(secret, name=names.get(secret.name, ""), principal=True, client=client)

    def carried(case: Case) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names.get(name, name) for name in case.secrets if (case.id, name) not in refused))

    return replace(
        suite,
        secrets=tuple(renamed(secret) if secret.name in tokens else secret for secret in suite.secrets),
        cases=tuple(replace(case, secrets=carried(case)) for case in suite.cases),
    )


def _is_token(secret: Secret, bearers: Mapping[str, str]) -> bool:
    return secret.surrogate in bearers or principal_of(secret.surrogate) is not None


def _refusals(cases: tuple[Case, ...], tokens: Mapping[str, Secret]) -> set[tuple[str, str]]:
    """Each case id and token that was turned away. A token that works again later was not what was wrong."""
    refused, works_later = set(), set()
    for case in reversed(cases):
        status = case.response.status
        for name in tokens.keys() & case.secrets:
            expired = (expiry(tokens[name].surrogate) or float("inf")) <= case.started + case.skew
            invalid = status == 401 or "invalid_token" in case.response.header("www-authenticate")
            if name not in works_later and (invalid or (expired and status >= 300 and status != 304)):
                refused.add((case.id, name))
            elif status < 300:
                works_later.add(name)
    return refused


def _groups(uses: Mapping[Secret, list[int]], bearers: Mapping[str, str]) -> Iterator[tuple[Secret, Hashable]]:
    """A JWT names its principal. An opaque token is taken to renew one that its client has stopped using."""
    counts = Counter(bearers.get(token.surrogate) for token in uses)
    chains: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for token, seqs in uses.items():
        if principal := principal_of(token.surrogate):
            yield token, principal
        elif counts[client := bearers[token.surrogate]] <= _MOST_FIXED_TOKENS:
            yield token, token.name
        elif (ends := chains[client]) and ends[0][0] < seqs[0]:
            yield token, heapreplace(ends, (seqs[-1], ends[0][1]))[1]
        else:
            heappush(ends, (seqs[-1], token.name))
            yield token, token.name


def _names(groups: Mapping[Secret, Hashable], taken: set[str]) -> dict[str, str]:
    """The new name for each token's old one: `ADMIN_TOKEN_1` for the first principal whose only role is admin."""
    by_group: dict[Hashable, str] = {}
    counts: Counter[str] = Counter()
    for token, group in groups.items():
        while group not in by_group:
            counts[stem := _stem(token)] += 1
            if (name := f"{stem}_{counts[stem]}") not in taken:
                by_group[group] = name
    return {token.name: by_group[group] for token, group in groups.items()}


def _stem(token: Secret) -> str:
    principal = principal_of(token.surrogate)
    role = words(principal.roles[0]) if principal and len(principal.roles) == 1 else ()
    return "_".join([*role, re.sub(r"_\d+$", "", token.name)]).upper()

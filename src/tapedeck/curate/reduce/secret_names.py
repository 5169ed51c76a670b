"""Name the secrets that replay may be given, after their owners, with one name for all the tokens of a principal."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from heapq import heappush, heapreplace
from itertools import count

from msgspec.structs import replace

from tapedeck.content.address import parse_address
from tapedeck.content.names_and_ids import labels_of, split_words
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Sanitized, Surrogate
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.redact.text.jwt_principal import principal_of, token_expiry
from tapedeck.verdict.values.requests.password_logins import find_attempts, find_logins

_BEARER = "header.authorization(auth).token"
_MAX_FIXED_TOKENS = 8
"""A client with no more opaque tokens than this may be acting as that many users."""


class SecretNames:
    """Collects the surrogates that requests carry and that no response gave."""

    def __init__(self) -> None:
        self.secrets: dict[str, Secret] = {}
        self.bearers: dict[str, str] = {}
        """Maps each bearer token to the client that first sent it."""
        self._counts: Counter[str] = Counter()

    def collect(self, exchange: Sanitized, linked: set[str], shown: set[str]) -> tuple[str, ...]:
        """Record a request's secrets, and return their names. `shown` has the surrogates first seen in a response."""
        names = []
        for each in exchange.surrogates:
            from_service = each.text in linked or (each.text in shown and each.kind == "personal")
            if each.name or (each.side == "request" and not from_service):
                secret = self.secrets.get(each.text) or self._add_secret(each, exchange.request)
                if each.side == "request" and each.address == _BEARER:
                    self.bearers.setdefault(each.text, exchange.client)
                if each.side == "request" and secret.name:
                    names.append(secret.name)
        return tuple(dict.fromkeys(names))

    def _add_secret(self, surrogate: Surrogate, request: Request) -> Secret:
        name = surrogate.name
        if not name and surrogate.kind == "credential":
            stem = _name_stem(surrogate, request)
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self.secrets[surrogate.text] = Secret(surrogate.text, surrogate.kind, name, required=bool(surrogate.name))
        return self.secrets[surrogate.text]


def _name_stem(surrogate: Surrogate, request: Request) -> str:
    path = parse_address(surrogate.address) if surrogate.address else ()
    label = next((leaf.label for leaf in View(request).leaves if leaf.path == path), "".join(labels_of(path)[-1:]))
    return "_".join(word for word in split_words(label) if word != "x").upper() or "VALUE"


def name_tokens_by_principal(suite: Suite, bearers: Mapping[str, str]) -> Suite:
    """Give all tokens of a principal one name. A case whose token was refused keeps sending the surrogate."""
    tokens = {s.name: s for s in suite.secrets if s.name and not s.required and _is_token(s, bearers)}
    refused = _refusals(suite.cases, tokens)
    uses: defaultdict[Secret, list[int]] = defaultdict(list)
    for case in suite.cases:
        for name in case.secrets:
            if name in tokens and (case.id, name) not in refused:
                uses[tokens[name]].append(case.seq)
    taken = {secret.name for secret in suite.secrets if secret.name not in tokens}
    names = _new_names(dict(_group_tokens(uses, bearers)), taken)

    def renamed(secret: Secret) -> Secret:
        client = "" if principal_of(secret.surrogate) else bearers[secret.surrogate]
        return replace(secret, name=names.get(secret.name, ""), principal=True, client=client)

    def secrets_of(case: Case) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names.get(name, name) for name in case.secrets if (case.id, name) not in refused))

    return replace(
        suite,
        secrets=tuple(renamed(secret) if secret.name in tokens else secret for secret in suite.secrets),
        cases=tuple(replace(case, secrets=secrets_of(case)) for case in suite.cases),
    )


def name_passwords_by_owner(suite: Suite) -> Suite:
    """Name a password like `ALICE_PASSWORD`, or like `ADMIN_1_PASSWORD` if the login is a surrogate."""
    hidden, taken = {each.surrogate for each in suite.secrets}, {each.name for each in suite.secrets}
    stems = {each.password: "WRONG" for each in find_attempts(suite.cases, suite.secrets) if not each.succeeds}
    counts: Counter[str] = Counter()
    for login in find_logins(suite.cases, suite.secrets):
        role = "_".join(split_words(login.roles[0])) if len(login.roles) == 1 else ""
        if login.name in hidden or not re.fullmatch(r"[A-Za-z][\w.-]{0,30}", login.name, re.ASCII):
            counts[stem := role or "user"] += 1
            stems[login.password] = f"{stem}_{counts[stem]}"
        else:
            stems[login.password] = re.sub(r"\W", "_", login.name)
    names = {}
    for secret, stem in ((secret, stem) for secret, stem in stems.items() if not secret.required):
        numbered = (f"{stem}_PASSWORD{f'_{n}' if n > 1 else ''}".upper() for n in count(1))
        names[secret.name] = next(name for name in numbered if name not in taken)
        taken.add(names[secret.name])
    return replace(
        suite,
        secrets=tuple(replace(s, name=names[s.name]) if s.name in names else s for s in suite.secrets),
        cases=tuple(replace(c, secrets=tuple(names.get(name, name) for name in c.secrets)) for c in suite.cases),
    )


def _is_token(secret: Secret, bearers: Mapping[str, str]) -> bool:
    return secret.surrogate in bearers or principal_of(secret.surrogate) is not None


def _refusals(cases: tuple[Case, ...], tokens: Mapping[str, Secret]) -> set[tuple[str, str]]:
    """The (case id, token name) pairs that were refused. A token that works later was not the cause of a refusal."""
    refused, works_later = set(), set()
    for case in reversed(cases):
        status = case.response.status
        for name in tokens.keys() & case.secrets:
            expired = (token_expiry(tokens[name].surrogate) or float("inf")) <= case.started + case.skew
            invalid = status == 401 or "invalid_token" in case.response.header("www-authenticate")
            if name not in works_later and (invalid or (expired and status >= 300 and status != 304)):
                refused.add((case.id, name))
            elif status < 300:
                works_later.add(name)
    return refused


def _group_tokens(uses: Mapping[Secret, list[int]], bearers: Mapping[str, str]) -> Iterator[tuple[Secret, Hashable]]:
    """Pair each token with its principal. An opaque token is assumed to renew one that its client stopped using."""
    counts = Counter(bearers.get(token.surrogate) for token in uses)
    chains: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for token, seqs in uses.items():
        if principal := principal_of(token.surrogate):
            yield token, principal
        elif counts[client := bearers[token.surrogate]] <= _MAX_FIXED_TOKENS:
            yield token, token.name
        elif (ends := chains[client]) and ends[0][0] < seqs[0]:
            yield token, heapreplace(ends, (seqs[-1], ends[0][1]))[1]
        else:
            heappush(ends, (seqs[-1], token.name))
            yield token, token.name


def _new_names(groups: Mapping[Secret, Hashable], taken: set[str]) -> dict[str, str]:
    """Map each token's old name to a new one, such as `ADMIN_TOKEN_1` for the first principal with just that role."""
    by_group: dict[Hashable, str] = {}
    counts: Counter[str] = Counter()
    for token, group in groups.items():
        while group not in by_group:
            counts[stem := _principal_stem(token)] += 1
            if (name := f"{stem}_{counts[stem]}") not in taken:
                by_group[group] = name
    return {token.name: by_group[group] for token, group in groups.items()}


def _principal_stem(token: Secret) -> str:
    principal = principal_of(token.surrogate)
    role = split_words(principal.roles[0]) if principal and len(principal.roles) == 1 else ()
    return "_".join([*role, re.sub(r"_\d+$", "", token.name)]).upper()

"""Name the secrets that replay may be given, after their owners, with one name for all the tokens of a principal."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from msgspec.structs import replace

from tapedeck.content.address import ValuePath, parse_address
from tapedeck.content.names_and_ids import labels_of, split_words
from tapedeck.content.view import View
from tapedeck.model.exchange import Request, Sanitized, Surrogate
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.redact.text.jwt_principal import principal_of, token_expiry
from tapedeck.verdict.values.requests.password_logins import find_attempts, find_logins

_BEARER = "header.authorization(auth).token"
_MAX_FIXED_TOKENS = 8
"""A client with no more opaque tokens than this may be acting as that many users."""
_PLAIN_LOGIN = re.compile(r"[A-Za-z][\w.-]{0,30}", re.ASCII)
"""A login that can be part of a variable's name."""


class _Chain(NamedTuple):
    """Opaque tokens of one client, each of which is taken to renew the one before."""

    last_seq: int
    first_name: str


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
        for surrogate in exchange.surrogates:
            text = surrogate.text
            is_sent = surrogate.side == "request"
            is_from_service = text in linked or (text in shown and surrogate.kind == "personal")
            is_from_client = is_sent and not is_from_service
            if not surrogate.name and not is_from_client:
                continue
            if text not in self.secrets:
                self._add_secret(surrogate, exchange.request)
            if is_sent and surrogate.address == _BEARER:
                self.bearers.setdefault(text, exchange.client)
            if is_sent and self.secrets[text].name:
                names.append(self.secrets[text].name)
        return tuple(dict.fromkeys(names))

    def _add_secret(self, surrogate: Surrogate, request: Request) -> None:
        name = surrogate.name
        if not name and surrogate.kind == "credential":
            stem = _name_stem(surrogate, request)
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self.secrets[surrogate.text] = Secret(surrogate.text, surrogate.kind, name, required=bool(surrogate.name))


def _name_stem(surrogate: Surrogate, request: Request) -> str:
    path = parse_address(surrogate.address) if surrogate.address else ()
    words = [word for word in split_words(_label_at(path, request)) if word != "x"]
    return "_".join(words).upper() or "VALUE"


def _label_at(path: ValuePath, request: Request) -> str:
    for leaf in View(request).leaves:
        if leaf.path == path:
            return leaf.label
    labels = labels_of(path)
    return labels[-1] if labels else ""


def name_tokens_by_principal(suite: Suite, bearers: Mapping[str, str]) -> Suite:
    """Give all tokens of a principal one name. A case whose token was refused keeps sending the surrogate."""
    tokens = {}
    for secret in suite.secrets:
        if secret.name and not secret.required and _is_token(secret, bearers):
            tokens[secret.name] = secret
    refused = _refusals(suite.cases, tokens)
    uses: defaultdict[Secret, list[int]] = defaultdict(list)
    for case in suite.cases:
        for name in case.secrets:
            if name in tokens and (case.id, name) not in refused:
                uses[tokens[name]].append(case.seq)
    taken = {secret.name for secret in suite.secrets if secret.name not in tokens}
    new_names = _new_names(_group_tokens(uses, bearers), taken)

    secrets = []
    for secret in suite.secrets:
        if secret.name in tokens:
            client = "" if principal_of(secret.surrogate) else bearers[secret.surrogate]
            secret = replace(secret, name=new_names.get(secret.name, ""), principal=True, client=client)
        secrets.append(secret)
    cases = []
    for case in suite.cases:
        working = [name for name in case.secrets if (case.id, name) not in refused]
        renamed = [new_names.get(name, name) for name in working]
        cases.append(replace(case, secrets=tuple(dict.fromkeys(renamed))))
    return replace(suite, secrets=tuple(secrets), cases=tuple(cases))


def name_passwords_by_owner(suite: Suite) -> Suite:
    """Name a password like `ALICE_PASSWORD`, or like `ADMIN_1_PASSWORD` if the login is a surrogate."""
    taken = {secret.name for secret in suite.secrets}
    new_names = {}
    for password, owner in _password_owners(suite).items():
        if password.required:
            continue
        stem = f"{owner}_PASSWORD".upper()
        name = stem
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}_{number}"
        new_names[password.name] = name
        taken.add(name)

    secrets = []
    for secret in suite.secrets:
        if secret.name in new_names:
            secret = replace(secret, name=new_names[secret.name], alias=secret.name)
        secrets.append(secret)
    cases = []
    for case in suite.cases:
        renamed = tuple(new_names.get(name, name) for name in case.secrets)
        cases.append(replace(case, secrets=renamed))
    return replace(suite, secrets=tuple(secrets), cases=tuple(cases))


def _password_owners(suite: Suite) -> dict[Secret, str]:
    """For each password, a word for its owner. It is `WRONG` for one that only failed."""
    owners = {}
    for attempt in find_attempts(suite.cases, suite.secrets):
        if not attempt.succeeds:
            owners[attempt.password] = "WRONG"
    surrogates = {secret.surrogate for secret in suite.secrets}
    counts: Counter[str] = Counter()
    for login in find_logins(suite.cases, suite.secrets):
        if login.name not in surrogates and _PLAIN_LOGIN.fullmatch(login.name):
            owners[login.password] = re.sub(r"\W", "_", login.name)
        else:
            role = "_".join(_words_of_only_role(login.roles)) or "user"
            counts[role] += 1
            owners[login.password] = f"{role}_{counts[role]}"
    return owners


def _words_of_only_role(roles: Sequence[str]) -> Sequence[str]:
    if len(roles) != 1:
        return ()
    return split_words(roles[0])


def _is_token(secret: Secret, bearers: Mapping[str, str]) -> bool:
    return secret.surrogate in bearers or principal_of(secret.surrogate) is not None


def _refusals(cases: tuple[Case, ...], tokens: Mapping[str, Secret]) -> set[tuple[str, str]]:
    """The (case id, token name) pairs that were refused. A token that works later was not the cause of a refusal."""
    refused = set()
    works_later = set()
    for case in reversed(cases):
        for name in tokens.keys() & case.secrets:
            if name not in works_later and _looks_refused(case, tokens[name]):
                refused.add((case.id, name))
            elif case.response.status < 300:
                works_later.add(name)
    return refused


def _looks_refused(case: Case, token: Secret) -> bool:
    status = case.response.status
    if status == 401 or "invalid_token" in case.response.header("www-authenticate"):
        return True
    if status < 300 or status == 304:
        return False
    expiry = token_expiry(token.surrogate)
    if not expiry:
        return False
    return expiry <= case.started + case.skew


def _group_tokens(uses: Mapping[Secret, list[int]], bearers: Mapping[str, str]) -> dict[Secret, Hashable]:
    """Map each token to its principal. An opaque token is assumed to renew one that its client stopped using."""
    token_counts = Counter(bearers.get(token.surrogate) for token in uses)
    chains: defaultdict[str, list[_Chain]] = defaultdict(list)
    groups: dict[Secret, Hashable] = {}
    for token, seqs in uses.items():
        if principal := principal_of(token.surrogate):
            groups[token] = principal
            continue
        client = bearers[token.surrogate]
        if token_counts[client] <= _MAX_FIXED_TOKENS:
            groups[token] = token.name
        else:
            groups[token] = _join_chain(chains[client], token, seqs)
    return groups


def _join_chain(heap: list[_Chain], token: Secret, seqs: Sequence[int]) -> str:
    """Add the token to the chain that ended first, or to a new one if all are in use. Return the chain's name."""
    if heap and heap[0].last_seq < seqs[0]:
        name = heappop(heap).first_name
    else:
        name = token.name
    heappush(heap, _Chain(seqs[-1], name))
    return name


def _new_names(groups: Mapping[Secret, Hashable], taken: set[str]) -> dict[str, str]:
    """Map each token's old name to a new one, such as `ADMIN_TOKEN_1` for the first principal with just that role."""
    by_group: dict[Hashable, str] = {}
    counts: Counter[str] = Counter()
    for token, group in groups.items():
        while group not in by_group:
            stem = _principal_stem(token)
            counts[stem] += 1
            name = f"{stem}_{counts[stem]}"
            if name not in taken:
                by_group[group] = name
    return {token.name: by_group[group] for token, group in groups.items()}


def _principal_stem(token: Secret) -> str:
    principal = principal_of(token.surrogate)
    role = _words_of_only_role(principal.roles) if principal else ()
    without_number = re.sub(r"_\d+$", "", token.name)
    return "_".join([*role, without_number]).upper()

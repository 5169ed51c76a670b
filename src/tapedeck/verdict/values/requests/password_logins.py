"""Find who logs in with a password in a suite, and on whose behalf each case is sent."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tapedeck.content.names_and_ids import split_words
from tapedeck.content.view import Leaf, View
from tapedeck.model.suite import Case, Secret, Suite
from tapedeck.redact.detect.by_name import PASSCODE, hint_for_name
from tapedeck.redact.text.jwt_principal import is_role_claim, principal_of

SIGNUP_WORDS = frozenset({"register", "signup", "up", "password"})

_LOGIN_WORDS = ("username", "login", "user", "email", "identifier", "account", "name", "id")


class LoginAttempt(NamedTuple):
    """A request that carries a password."""

    case: Case
    login: str
    password: Secret
    is_basic: bool

    @property
    def succeeds(self) -> bool:
        return self.case.response.status < 400 or (self.is_basic and self.case.response.status != 401)


class Login(NamedTuple):
    """A user who logs in with a password somewhere in the suite."""

    name: str
    """As the suite has it. An e-mail address is a surrogate."""
    password: Secret
    roles: tuple[str, ...]
    is_created: bool
    """A case of the suite creates the account."""


def find_attempts(cases: Sequence[Case], secrets: Sequence[Secret]) -> Iterator[LoginAttempt]:
    credentials = {each.surrogate: each for each in secrets if each.kind == "credential"}
    for case in (case for case in cases if case.secrets):
        leaves = [leaf for leaf in View(case.request).leaves if isinstance(leaf.value, str) and not leaf.holds_document]
        for leaf in (leaf for leaf in leaves if leaf.value in credentials and _is_password(leaf)):
            if login := _login_beside(leaf, leaves):
                yield LoginAttempt(case, login, credentials[leaf.value], leaf.path[0] == "header")


def find_logins(cases: Sequence[Case], secrets: Sequence[Secret]) -> list[Login]:
    """Each login that ever succeeds, in order, with its right password. A form may answer a wrong one with a 200."""
    attempts: defaultdict[str, list[LoginAttempt]] = defaultdict(list)
    for attempt in (every := list(find_attempts(cases, secrets))):
        attempts[attempt.login] += [attempt] if attempt.succeeds else []
    senders, found = _senders(cases, every), []
    own: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        own[senders[case.id]].append(case)
    for name, each in ((name, each) for name, each in attempts.items() if each):
        right = max(
            each, key=lambda one: (one.case.gets_a_token or one.is_basic, 300 <= one.case.response.status < 400)
        )
        found.append(Login(name, right.password, _roles(own[name]), _is_sign_up(each)))
    return found


def find_given_logins(cases: Sequence[Case], secrets: Sequence[Secret]) -> list[Login]:
    """The logins whose accounts no case creates, so that the service must have them already."""
    return [each for each in find_logins(cases, secrets) if not each.is_created]


def find_replaced_logins(suite: Suite) -> list[Login]:
    """The logins that no service has: the recording replaced their names, and no case signs them up."""
    surrogates = {each.surrogate for each in suite.secrets}
    return [each for each in find_given_logins(suite.cases, suite.secrets) if each.name in surrogates]


def find_senders(cases: Sequence[Case], secrets: Sequence[Secret]) -> dict[str, str]:
    """Who sends each case, by its id: a login, else a secret's name, else the case that began the session, else ""."""
    return _senders(cases, list(find_attempts(cases, secrets)))


def _senders(cases: Sequence[Case], attempts: Sequence[LoginAttempt]) -> dict[str, str]:
    logins = {each.case.id: each.login for each in reversed(attempts)}
    senders: dict[str, str] = {}
    for case in cases:
        producers = [link.producer for link in case.links if link.is_in_header and not link.tentative]
        inherited = next(filter(None, map(senders.get, producers)), "")
        senders[case.id] = logins.get(case.id) or inherited or next(iter([*case.secrets, *producers]), "")
    return senders


def _is_password(leaf: Leaf) -> bool:
    hint = hint_for_name(leaf.label)
    return hint is not None and hint.fits is PASSCODE.fits


def _login_beside(password: Leaf, leaves: Sequence[Leaf]) -> str:
    """The value nearest to the password whose name is that of a login."""
    depth = len(password.path) - 1 if password.path[0] == "header" else 1
    beside = (leaf for leaf in leaves if leaf.path[:depth] == password.path[:depth] and leaf.value)
    named: Mapping[str, str] = {
        word: leaf.value for leaf in sorted(beside, key=lambda leaf: -len(leaf.path)) for word in _last_word(leaf)
    }
    return next((named[word] for word in _LOGIN_WORDS if word in named), "")


def _last_word(leaf: Leaf) -> tuple[str, ...]:
    words = split_words(leaf.label)
    return ("username",) if words[-2:] == ("user", "name") else words[-1:]


def _is_sign_up(attempts: Sequence[LoginAttempt]) -> bool:
    """Whether the first attempt is a sign-up: its route says so, or it shows two signs. A login may show one."""
    first = attempts[0]
    is_used_elsewhere = any(each.case.route != first.case.route for each in attempts)
    signs = [is_used_elsewhere, first.case.response.status == 201, not first.case.gets_a_token]
    says_so = not SIGNUP_WORDS.isdisjoint(split_words(first.case.route.rpartition("}")[2]))
    return not first.is_basic and (says_so or sum(signs) > 1)


def _roles(cases: Sequence[Case]) -> tuple[str, ...]:
    """A user's roles, from their token, or else from the first answer that has a role outside any list."""
    for leaves in (View(case.response).leaves for case in cases):
        for leaf in (leaf for leaf in leaves if isinstance(leaf.value, str)):
            if (principal := principal_of(leaf.value)) and principal.roles:
                return principal.roles
        outside_lists = (leaf for leaf in leaves if not any(isinstance(step, int) for step in leaf.path[:-1]))
        named = (leaf.value for leaf in outside_lists if is_role_claim(leaf.label))
        if roles := tuple(value for value in named if isinstance(value, str)):
            return roles
    return ()

"""Give each user who logs in on the tape one of the baseline's accounts, and write that account into the requests."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from tapedeck.model.rules import Account
from tapedeck.model.suite import Case, Mapped, Secret, Suite
from tapedeck.redact.known.surrogates import make_surrogate
from tapedeck.redact.replace.replace_values import SurrogateReplacer
from tapedeck.verdict.values.requests.password_logins import Login, find_given_logins, find_senders

LOGIN = "login"
"""The kind of a mapping from a recorded user to an account."""


def with_accounts(suite: Suite, accounts: Sequence[Account]) -> Suite:
    """The suite with each recorded login replaced by a baseline account. Calibrated cases have theirs already."""
    new = [case for case in suite.cases if not case.calibrated and not case.skip]
    logins = find_given_logins(new, suite.secrets) if accounts else []
    if not (assigned := assign_accounts(logins, accounts, (each for case in suite.cases for each in case.mapped))):
        return suite
    secrets = {each.name: each for each in suite.secrets}
    passwords = {login: secrets.get(name := each.secret.upper()) or _password(name) for login, each in assigned.items()}
    renamed = {login.name: account.login for login, account in assigned.items() if login.name != account.login}
    senders, by_name = find_senders(new, suite.secrets), {login.name: login for login in assigned}
    issued = {link.text for case in new for link in case.links if not link.tentative}
    logins_replacer = SurrogateReplacer(renamed, spared=issued - renamed.keys())  # a link finds its value by its text

    def adapted(case: Case) -> Case:
        if case.id not in senders:
            return case
        if sender := by_name.get(senders[case.id]):
            case = _with_password(case, sender.password, passwords[sender])
        return _with_logins(case, renamed, logins_replacer, senders[case.id])

    named = (Secret(account.login, "personal") for account in assigned.values() if "@" in account.login)
    return replace(
        suite,
        cases=tuple(map(adapted, suite.cases)),
        secrets=tuple(dict.fromkeys((*suite.secrets, *passwords.values(), *named))),
    )


def assign_accounts(
    logins: Sequence[Login], accounts: Sequence[Account], stored: Iterable[Mapped]
) -> dict[Login, Account]:
    """Pair logins and accounts one to one: first by name or by the suite's earlier choice, then by role."""
    given = {each.recorded: each.baseline for each in stored if each.kind == LOGIN}
    taken = set(given.values())

    def sort_key(pair: tuple[Login, Account]) -> tuple[bool, bool, bool]:
        login, account = pair
        return not is_own(login, account), not account.role, account.login in taken

    def is_own(login: Login, account: Account) -> bool:
        return account.login in (login.name, given.get(login.name))

    def may_have(login: Login, account: Account) -> bool:
        return is_own(login, account) or account.role.lower() in ("", *map(str.lower, login.roles))

    assigned: dict[Login, Account] = {}
    used: set[str] = set()
    for login, account in sorted(((a, b) for a in logins for b in accounts if may_have(a, b)), key=sort_key):
        if login not in assigned and account.login not in used:
            assigned[login] = account
            used.add(account.login)
    return assigned


def _password(name: str) -> Secret:
    """The secret for an account's password. No recording had it, so its surrogate is made from its name."""
    return Secret(
        make_surrogate(name.encode(), "Password0123456789ab", "credential"), "credential", name, required=True
    )


def _with_password(case: Case, recorded: Secret, password: Secret) -> Case:
    """The case with the account's password for the recorded one. A wrong password is another secret, and stays."""
    if recorded.name not in case.secrets:
        return case
    request = SurrogateReplacer({recorded.surrogate: password.surrogate}).replace_surrogates(case.request)
    names = (password.name if name == recorded.name else name for name in case.secrets)
    return replace(case, request=request, secrets=tuple(dict.fromkeys(names)))


def _with_logins(case: Case, renamed: Mapping[str, str], replacer: SurrogateReplacer, sender: str) -> Case:
    request = replacer.replace_surrogates(case.request)
    if request == case.request:
        return case
    named = (old for old, new in renamed.items() if old == sender or new in request.target)
    return replace(
        case,
        request=request,
        response=replacer.replace_surrogates(case.response),
        links=tuple(link for link in case.links if link.text not in renamed),
        mapped=(*case.mapped, *(Mapped(LOGIN, old, renamed[old]) for old in named)),
    )

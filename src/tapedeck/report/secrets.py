"""What `secrets` and `scan` say."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.text import Text

from tapedeck.ingest.leak_scan import LeakScan
from tapedeck.model.suite import Secret, Suite
from tapedeck.redact.jwt_principal import principal_of
from tapedeck.replay.access import Access
from tapedeck.report.wording import counted, some


def secret_lines(suite: Suite, access: Access) -> Iterator[Text]:
    routes: defaultdict[str, list[str]] = defaultdict(list)
    for case in suite.cases:
        for name in case.secrets if not case.skip else ():
            routes[name].append(case.route)
    tokens = Counter(secret.name for secret in suite.secrets)
    carried = [secret for secret in access.secrets.values() if secret.name in routes]
    for secret in sorted(carried, key=lambda secret: (not secret.required, not secret.principal)):
        yield Text.assemble((secret.variable, "bold"), "  ", _state(secret, access))
        if secret.principal:
            yield Text(f"    {' · '.join(_about(secret))} · {counted(tokens[secret.name], 'recorded token')}")
        yield Text(f"    {counted(len(routes[secret.name]), 'case')} · {some(routes[secret.name])}")
    missing = sum(secret.name not in access.supplied and access.is_required(secret) for secret in carried)
    principals = counted(sum(secret.principal for secret in carried), "principal")
    yield Text(f"{counted(len(carried), 'secret')}, {principals}, {missing} missing" if carried else "no secrets")


def scan_lines(scan: LeakScan) -> Iterator[Text]:
    for leak in scan.leaks:
        yield Text.assemble(("✗ ", "red"), leak.place, "  ", leak.what)
    for file in scan.skipped:
        yield Text(f"skipped {file}: no tape, and no part of a suite", "dim")
    yield Text(f"{counted(len(scan.leaks), 'leak') if scan.leaks else 'no leak'} in {counted(scan.files, 'file')}")
    if scan.leaks:
        yield Text("undo the edit or record again; if a value is no secret, add a [[keep]] rule to tapedeck.toml")


def _state(secret: Secret, access: Access) -> tuple[str, str]:
    if supply := access.supplied.get(secret.name):
        return f"from {supply.variable or 'a command'}", "green"
    if access.is_required(secret):
        return f"missing: set {access.variable(secret)}", "red"
    return "optional: its surrogate is sent", "dim"


def _about(secret: Secret) -> list[str]:
    if not (principal := principal_of(secret.surrogate)):
        return [f"client {secret.client}" if secret.client else "a bearer token"]
    facts = {
        "issuer": principal.issuer,
        "subject": principal.subject,
        "roles": " ".join(principal.roles),
        "scopes": " ".join(principal.scopes),
        "audience": " ".join(principal.audience),
    }
    return [f"{name} {value}" for name, value in facts.items() if value] or ["a JWT"]

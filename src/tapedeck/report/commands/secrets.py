"""The output of `secrets` and `scan`."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from tapedeck.model.phrases import count_of, list_some
from tapedeck.results.secrets import LeakScan, SecretStatus


def secret_lines(statuses: Sequence[SecretStatus]) -> Iterator[Text]:
    if not statuses:
        yield Text("no secrets")
        return
    for status in statuses:
        yield Text.assemble((status.secret.variable, "bold"), "  ", _source_and_style(status))
        if status.secret.principal:
            yield Text(f"    {_describe_principal(status)} · {count_of(status.tokens, 'recorded token')}")
        yield Text(f"    {count_of(len(status.routes), 'case')} · {list_some(status.routes)}")
    missing = sum(bool(status.missing) for status in statuses)
    principals = count_of(sum(status.secret.principal for status in statuses), "principal")
    yield Text(f"{count_of(len(statuses), 'secret')}, {principals}, {missing} missing")


def scan_lines(scan: LeakScan) -> Iterator[Text]:
    for leak in scan.leaks:
        yield Text.assemble(("✗ ", "red"), leak.place, "  ", leak.what)
    for file in scan.skipped:
        yield Text(f"skipped {file}: no tape, and no part of a suite", "dim")
    files = count_of(scan.files, "file")
    if scan.leaks:
        yield Text(f"{count_of(len(scan.leaks), 'leak')} in {files}")
        yield Text("undo the edit or record again; if a value is no secret, add a [[keep]] rule to tapedeck.toml")
    else:
        yield Text(f"no leak in {files}")


def _source_and_style(status: SecretStatus) -> tuple[str, str]:
    if status.source:
        return f"from {status.source}", "green"
    if status.missing:
        return f"missing: set {status.missing}", "red"
    return "optional, unless the service refuses the surrogate that is sent in its place", "dim"


def _describe_principal(status: SecretStatus) -> str:
    if status.claims:
        return " · ".join(f"{name} {value}" for name, value in status.claims.items())
    if status.claims is not None:
        return "a JWT"
    if status.secret.client:
        return f"client {status.secret.client}"
    return "a bearer token"

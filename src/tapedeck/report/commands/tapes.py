"""The output of the commands on tapes: the exchanges on a tape, and the summary of writing one."""

import base64
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from rich.filesize import decimal
from rich.text import Text

from tapedeck.model.exchange import Message, Sanitized
from tapedeck.model.phrases import count_of
from tapedeck.results.tapes import ImportResult, SealSummary, format_host_counts

_STATUS_STYLES = {2: "green", 3: "cyan", 4: "yellow"}


def exchange_as_json(seq: int, exchange: Sanitized) -> dict[str, Any]:
    request, response = exchange.request, exchange.response
    fields: dict[str, Any] = {
        "seq": seq,
        "started": exchange.started,
        "ended": exchange.ended,
        "client": exchange.client,
    }
    if exchange.dependency:
        fields["dependency"] = exchange.dependency
    fields["request"] = {"method": request.method, "url": exchange.origin + request.target, **_message_as_json(request)}
    fields["response"] = {"status": response.status, **_message_as_json(response)}
    return fields


def import_lines(report: ImportResult) -> Iterator[str]:
    if any(count.assets for count in report.hosts.values()):
        yield "hosts imported (--skip-assets leaves out what is static):"
    else:
        yield "hosts imported:"
    yield from format_host_counts(report.hosts)
    if report.other_hosts:
        yield "hosts left out (--host takes one in):"
        yield from format_host_counts(report.other_hosts)
    for reason, skip in report.skipped.items():
        yield f"{skip.count:,} skipped: {reason} (first: {skip.first})"


def exchange_row(seq: int, exchange: Sanitized) -> Text:
    request, response = exchange.request, exchange.response
    flaw = response.flaw or request.flaw
    status_style = _STATUS_STYLES.get(response.status // 100, "red")
    return Text.assemble(
        f"{seq:>6}  ",
        (f"{response.status or '-':>6}", status_style),
        f"  {_milliseconds(exchange):>5.0f} ms",
        f"  {decimal(len(response.body)):>9}",
        "  " + f"{exchange.dependency} {request.method} {request.target}".lstrip(),
        (f"  ({flaw})" if flaw else "", "yellow"),
    )


def exchange_lines(exchange: Sanitized) -> list[Text]:
    request, response = exchange.request, exchange.response
    when = datetime.fromtimestamp(exchange.started, UTC).isoformat(timespec="milliseconds")
    facts = (when, f"{_milliseconds(exchange):.0f} ms", exchange.client, exchange.dependency)
    lines = [
        Text(" · ".join(fact for fact in facts if fact), "dim"),
        *_message_lines(f"{request.method} {exchange.origin}{request.target}", request),
        *_message_lines(str(response.status), response),
    ]
    if exchange.surrogates:
        places = dict.fromkeys(f"{mark.side} {mark.address}".strip() for mark in exchange.surrogates)
        lines.append(Text(f"\nsurrogates stand at: {', '.join(places)}", "dim"))
    return lines


def sealed_lines(sealed: SealSummary, skipped: Mapping[str, int] | None = None) -> Iterator[str]:
    first, last = sealed.tapes[0], sealed.tapes[-1]
    where = first if first == last else f"{len(sealed.tapes)} tapes, {first} to {last}"
    after = f" after {sealed.earlier:,} earlier" if sealed.earlier else ""
    yield f"{where}: {count_of(sealed.exchanges, 'exchange')}{after}, {count_of(sealed.replaced, 'value')} replaced"
    if sealed.calls:
        yield "calls recorded: " + ", ".join(f"{count:,} to {name}" for name, count in sealed.calls.items())
    if skipped:
        yield f"not recorded: {_format_counts(skipped)}"
    if sealed.flaws:
        yield f"bodies that are not whole: {_format_counts(sealed.flaws)}"


def _milliseconds(exchange: Sanitized) -> float:
    return (exchange.ended - exchange.started) * 1000


def _as_text(body: bytes) -> str | None:
    """The body, if it is text."""
    if b"\0" in body:
        return None
    try:
        return body.decode()
    except UnicodeDecodeError:
        return None


def _message_as_json(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"headers": message.headers}
    text = _as_text(message.body)
    if text is None:
        fields["body_base64"] = base64.b64encode(message.body).decode()
    else:
        fields["body"] = text
    if message.flaw:
        fields["flaw"] = message.flaw
    return fields


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def _message_lines(first: str, message: Message) -> Iterator[Text]:
    yield Text(f"\n{first}", "bold")
    for name, value in message.headers:
        yield Text.assemble((f"{name}:", "cyan"), f" {value}")
    text = _as_text(message.body)
    if text is None:
        yield Text(f"\n({len(message.body):,} bytes that are not text; --json has them in base64)", "dim")
    elif text:
        yield Text("\n" + text.replace("\r\n", "\n").rstrip("\n"))
    if message.flaw:
        yield Text(f"(the body is {message.flaw})", "yellow")

"""`tapedeck show`: what is on a tape."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal
from rich.text import Text

from tapedeck.cli import console
from tapedeck.cli.sealed import counted, suggest_reduce
from tapedeck.errors import UsageError
from tapedeck.model.exchange import Message, Sanitized

type _Numbered = Iterable[tuple[int, Sanitized]]

_STATUS_STYLES = {2: "green", 3: "cyan", 4: "yellow"}


def show(
    tape: Annotated[Path, typer.Argument(help="The tape to read.", metavar="TAPE")],
    seq: Annotated[int | None, typer.Argument(help="Show this one exchange in full.", metavar="[SEQ]", min=1)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines, one exchange a line.")] = False,
) -> None:
    """List the exchanges on a tape, or show one in full.

    Example: tapedeck show shop.tape 12
    """
    from tapedeck.tape.listing import listed
    from tapedeck.tape.reader import Tape

    numbered: _Numbered = enumerate(Tape(tape), 1)
    if seq:
        numbered = [_only(numbered, seq, tape)]
    if as_json:
        for number, exchange in numbered:
            print(json.dumps(listed(number, exchange)))
        return
    if seq:
        for _, exchange in numbered:
            _print_whole(exchange)
    else:
        count = _print_table(numbered)
        console.err().print(counted(count, "exchange") + f" · one in full: tapedeck show {tape} SEQ" * bool(count))
    suggest_reduce([tape])


def _only(numbered: _Numbered, seq: int, tape: Path) -> tuple[int, Sanitized]:
    count = 0
    for count, exchange in numbered:
        if count == seq:
            return seq, exchange
    raise UsageError(f"{tape}: no exchange {seq}; it holds {count:,}", f"list them with: tapedeck show {tape}")


def _print_table(numbered: _Numbered) -> int:
    """In columns of fixed width, so that a long tape is printed as it is read."""
    out, count = console.out(), 0
    out.print(f"{'seq':>6}  status  {'time':>8}  {'size':>9}  request", style="bold")
    for batch in batched(numbered, 200):
        out.print(Text("\n").join(_row(*pair) for pair in batch))
        count += len(batch)
    return count


def _row(seq: int, exchange: Sanitized) -> Text:
    request, response = exchange.request, exchange.response
    flaw = response.flaw or request.flaw
    return Text.assemble(
        f"{seq:>6}  ",
        (f"{response.status or '-':>6}", _STATUS_STYLES.get(response.status // 100, "red")),
        f"  {(exchange.ended - exchange.started) * 1000:>5.0f} ms",
        f"  {decimal(len(response.body)):>9}",
        f"  {request.method} {request.target}",
        (f"  ({flaw})" if flaw else "", "yellow"),
    )


def _print_whole(exchange: Sanitized) -> None:
    request, response = exchange.request, exchange.response
    when = datetime.fromtimestamp(exchange.started, UTC).isoformat(timespec="milliseconds")
    facts = (when, f"{(exchange.ended - exchange.started) * 1000:.0f} ms", exchange.client)
    lines = [
        Text(" · ".join(filter(None, facts)), "dim"),
        *_lines(f"{request.method} {exchange.origin}{request.target}", request),
        *_lines(str(response.status), response),
    ]
    if places := dict.fromkeys(f"{mark.side} {mark.address}".strip() for mark in exchange.surrogates):
        lines.append(Text(f"\nsurrogates stand at: {', '.join(places)}", "dim"))
    console.out().print(Text("\n").join(lines))


def _lines(first: str, message: Message) -> Iterator[Text]:
    from tapedeck.tape.listing import as_text

    yield Text(f"\n{first}", "bold")
    yield from (Text.assemble((f"{name}:", "cyan"), f" {value}") for name, value in message.headers)
    if (text := as_text(message.body)) is None:
        yield Text(f"\n({len(message.body):,} bytes that are not text; --json has them in base64)", "dim")
    elif text:
        yield Text("\n" + text.replace("\r\n", "\n").rstrip("\n"))
    if message.flaw:
        yield Text(f"(the body is {message.flaw})", "yellow")

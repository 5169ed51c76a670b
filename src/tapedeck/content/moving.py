"""Write a time some seconds later, in the spelling that it had."""

import calendar
import re
from collections.abc import Iterator
from datetime import UTC, datetime

from tapedeck.content.times import Time, parts_of
from tapedeck.content.tree import substitute


def is_movable(time: Time) -> bool:
    """It names a day, and not only a month or a time of day."""
    return not time.period and time.unit not in ("month", "year")


def moved(text: str, time: Time, seconds: int) -> str | None:
    """The text spells just that time. None for a date such as `03/04/2026`, whose month may come first or second."""
    parts = parts_of(text)
    if parts is None or "one" in parts.re.groupindex:
        return None
    wall = int(time.readings[0]) + seconds
    if "epoch" in parts.re.groupindex:
        return f"{wall}{text[parts.end('epoch') :]}"
    return substitute(text, sorted(_changes(parts, datetime.fromtimestamp(wall, UTC))))


def _changes(parts: re.Match[str], then: datetime) -> Iterator[tuple[int, int, str]]:
    old = {name: text for name, text in parts.groupdict().items() if text}
    numbers = {"year": then.year, "short": then.year % 100, "day": then.day, "minute": then.minute}
    numbers |= {"second": then.second, "hour": (then.hour - 1) % 12 + 1 if "half" in old else then.hour}
    new = {name: str(number).zfill(len(old[name])) for name, number in numbers.items() if name in old}
    new["month"] = f"{then.month:02}" if old["month"].isdigit() else _month(old["month"], then.month)
    new["half"] = "AP"[then.hour // 12]
    yield from ((*parts.span(name), text) for name, text in new.items() if name in old)
    if "weekday" in old:
        start, name = parts.start("weekday"), calendar.Day(then.weekday()).name.title()
        written = re.split(r"\W", parts.string[start:])[0]
        yield start, start + len(written), name if len(written) > 3 else name[:3]


def _month(like: str, month: int) -> str:
    name = calendar.Month(month).name.title()
    return name if len(like) > 3 else name[:3]

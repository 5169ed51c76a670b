"""Find, parse and shift dates and times in text, keeping the format in which they are written."""

import calendar
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from tapedeck.content.value_tree import replace_ranges
from tapedeck.model.exchange import Exchange

type TimeUnit = Literal["second", "minute", "day", "month", "year"]

DAY = 86400
YEAR = 366 * DAY
ISO_TIME = r"\d{4}-\d\d-\d\d[T ][\d:.]{5,18}+(?:Z|[+-][\d:]{2,5})?"
"""A pattern for the look of the commonest spelling. It does not check that the date exists."""

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "UT": 0}
HORIZON = 400 * DAY
"""A time that is further than this from a run is data, and does not follow that run's clock."""
UNIT_SECONDS = {
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": DAY,
    "week": 7 * DAY,
    "month": 30 * DAY,
    "year": 365 * DAY,
}
_CLOCK_ERROR_SECONDS = 3
_ORDINAL_SUFFIX = re.compile("st|nd|rd|th")


def _char(char: str) -> str:
    """A pattern for a character, either literal or escaped by its hexadecimal code as in a URL."""
    return rf"(?:{re.escape(char)}|(?:[^\w\s]|%25){ord(char):X})"


_PARTS = {
    "YEAR": r"(?P<year>(?:19|2[01])\d\d)",
    "MM": r"(?P<month>[01]\d)",
    "DD": r"(?P<day>[0-3]\d)",
    "DAY": r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?",
    "MONTH": r"(?P<month>Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?",
    "WEEKDAY": r"(?P<weekday>Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?",
    "CLOCK": rf"(?P<hour>[0-2]?\d){_char(':')}(?P<minute>[0-5]\d)"
    rf"(?:{_char(':')}(?P<second>[0-6]\d)(?:(?:{_char('.')}|,(?=\d{{3}}\b))(?P<fraction>\d{{1,9}}))?)?"
    r"(?:[ \u202f]?(?P<half>[AP])\.?M\b\.?)?",
    "PACKED": r"(?P<hour>[0-2]\d)[-.]?(?P<minute>[0-5]\d)(?:[-.]?(?P<second>[0-6]\d)(?:\.?(?P<fraction>\d{3,9}))?)?",
    "ZONE": rf"(?P<zone>Z| ?(?:UTC|GMT)?(?:{_char('+')}|-)[01]\d(?:{_char(':')}?[0-5]\d)?(?: (?-i:[A-Z]{{3,4}})\b)?"
    r"| (?-i:UTC?|[A-Z]{1,3}[SDEM]T)\b)",
    "THEN": r"(?:[T_ +]|%20|, | at |:| - )",
}
_FORMATS = [
    re.compile(r"(?<!\d)" + re.sub("|".join(sorted(_PARTS, reverse=True)), lambda m: _PARTS[m[0]], pattern) + r"(?!\d)",
               re.IGNORECASE)
    for pattern in (
        r"YEAR([-/.])MM\2DD(?:THENCLOCKZONE?)?",
        r"YEAR-?MM-?DD[T_-]?PACKEDZONE?",
        r"\b(?:WEEKDAY,? )?MONTH  ?DAY CLOCKZONE? YEAR",
        r"\b(?:WEEKDAY,? )?DAY[ /-]MONTH,?[ /-](?:YEAR|(?P<short>\d\d))(?:THENCLOCKZONE?)?",
        r"\b(?:WEEKDAY,? )?MONTH DAY,? YEAR(?:THENCLOCKZONE?)?",
        r"(?P<one>[0-3]?\d)([-/.])(?P<other>[0-3]?\d)\2YEAR(?:THENCLOCKZONE?)?",
        r"YEARMMDD",
        r"(?P<epoch>[12]\d{9})(?P<fraction>\.\d{1,9}|\d{3}|\d{6}|\d{9})?",
        r"\bMONTH,? YEAR",
        r"\b(?:WEEKDAY,? )?MONTH DAY\b",
        r"\b(?:WEEKDAY,? )?DAY MONTH\b",
        r"YEAR[-/]MM",
        r"CLOCKZONE?",
        r"\bYEAR\b",
        r"\bWEEKDAY\b",
    )
]  # fmt: skip
_MAY_HOLD_TIME = re.compile(
    r"\d\d|[a-z] \d\b|\b\d [a-z]|(?:mon|tues|wednes|thurs|fri|satur|sun)day|^(?:mon|tue|wed|thu|fri|sat|sun)$",
    re.IGNORECASE,
)


class Time(NamedTuple):
    start: int
    end: int
    wall_clocks: tuple[Decimal, ...]
    """The wall-clock times that the text may mean, in seconds since the epoch. `03/04/2026` has two."""
    zone: int | None
    """Seconds east of UTC, or None if the text gives no zone."""
    unit: TimeUnit
    digits: int
    """The number of decimal places in the seconds."""
    style: str
    """The format of the text, with its values and its zone masked."""
    period: int = 0
    """The seconds after which a time of day or a weekday repeats. It is 0 for a date."""
    orders: tuple[int, ...] = (0,)
    """For each wall-clock time, 1 if it reads an ambiguous date as day first, and otherwise 0."""

    @property
    def instant(self) -> Decimal:
        return self.wall_clocks[0] - (self.zone or 0)

    def read_alike(self, other: "Time") -> Iterator[tuple[Decimal, Decimal]]:
        """Pair the wall-clock values of two times that read the day and the month in the same order."""
        theirs = dict(zip(other.orders, other.wall_clocks, strict=True))
        return ((ours, theirs[n]) for n, ours in zip(self.orders, self.wall_clocks, strict=True) if n in theirs)


def find_times(text: str) -> list[Time]:
    """Find the times in a text, in order. Of two matches that start at one place, the longer is kept."""
    if not _MAY_HOLD_TIME.search(text):
        return []
    times: list[Time] = []
    for time in sorted(_all_matches(text), key=lambda time: (time.start, -time.end)):
        if not times or time.start >= times[-1].end:
            times.append(time)
    return times


def read_time(text: str) -> Time | None:
    """Parse a text that is exactly one date or time."""
    return _read_time(text) if len(text) < 64 else None


@lru_cache(maxsize=256)
def _read_time(text: str) -> Time | None:
    for number, pattern in enumerate(_FORMATS):
        if (match := pattern.fullmatch(text)) and (time := _to_time(number, match)):
            return time
    return None


def match_time(text: str) -> re.Match[str] | None:
    """Match a text that is exactly one date or time. The groups are `year`, `month`, `day`, `hour` and so on."""
    return next(filter(None, (pattern.fullmatch(text) for pattern in _FORMATS)), None)


@lru_cache(maxsize=256)
def zone_spelling(text: str) -> str:
    """How a time writes its zone: `Z`, `+00:00` or `+0000`. Zone names are masked, as they depend on the machine."""
    parts = match_time(text)
    return re.sub(r"[A-Za-z]{2,}", "a", (parts and parts.groupdict().get("zone")) or "")


def calendar_index(seconds: float | Decimal, unit: str) -> tuple[int, Decimal]:
    """Split a wall-clock time into the index of the calendar unit that holds it, and the seconds into that unit."""
    seconds = Decimal(seconds)
    if unit not in ("month", "year"):
        length = UNIT_SECONDS[unit]
        return int((seconds + 3 * DAY) // length), (seconds + 3 * DAY) % length  # the epoch fell on a Thursday
    date = datetime.fromtimestamp(int(seconds), UTC)
    month = date.month if unit == "month" else 1
    index = date.year * 12 + month if unit == "month" else date.year
    return index, seconds - calendar.timegm((date.year, month, 1, 0, 0, 0))


def _all_matches(text: str) -> Iterator[Time]:
    for number, pattern in enumerate(_FORMATS):
        for match in pattern.finditer(text):
            start, end = match.span()
            inside_a_word = text[start - 1 : start].isalpha() or text[end : end + 1].isalpha()
            if not (match[0].isdigit() and inside_a_word) and (time := _to_time(number, match)):
                yield time


def _to_time(number: int, match: re.Match[str]) -> Time | None:
    part = {name: text for name, text in match.groupdict().items() if text}
    fraction = part.get("fraction", "")
    if "epoch" in part:
        scale = "" if "." in fraction or not fraction else str(len(fraction))
        digits = fraction.lstrip(".")
        return Time(*match.span(), (Decimal(f"{part['epoch']}.{digits}0"),), 0, "second", len(digits), "epoch" + scale)
    days, hour = _midnights(part), int(part.get("hour", 0))
    if not days or hour > 24:
        return None
    if "half" in part:
        hour = hour % 12 + (12 if part["half"].upper() == "P" else 0)
    clock = hour * 3600 + int(part.get("minute", 0)) * 60 + Decimal(f"{part.get('second', 0)}.{fraction}0")
    dated = "year" in part or "short" in part
    period = 0 if dated else DAY if "hour" in part else YEAR if "month" in part else 7 * DAY
    clocks, style = tuple(day + clock for day in days.values()), _style(number, match)
    return Time(*match.span(), clocks, _zone(part), _unit(part), len(fraction), style, period, tuple(days))


def _midnights(part: dict[str, str]) -> dict[int, int]:
    """The midnights that a date may mean, keyed as in `Time.orders`."""
    if "year" not in part and "short" not in part and "month" in part:  # days from the start of a leap year
        return {
            order: day - calendar.timegm((2000, 1, 1, 0, 0, 0))
            for order, day in _midnights(part | {"year": "2000"}).items()
        }
    if "year" not in part and "short" not in part:
        return {0: (_WEEKDAYS.index(part["weekday"].lower()) + 4) * DAY if "weekday" in part else 0}
    year = int(part["year"]) if "year" in part else 2000 + int(part["short"])
    if "one" in part:
        options = [(int(part["one"]), int(part["other"])), (int(part["other"]), int(part["one"]))]
    else:
        month = part.get("month", "1")
        options = [(int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1, int(part.get("day", 1)))]
    return {
        order: calendar.timegm((year, month, day, 0, 0, 0))
        for order, (month, day) in enumerate(options)
        if 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]
    }


def _unit(part: dict[str, str]) -> TimeUnit:
    if "hour" in part:
        return "second" if "second" in part else "minute"
    if part.keys() & {"day", "one", "weekday"}:
        return "day"
    return "month" if "month" in part else "year"


def _zone(part: dict[str, str]) -> int | None:
    zone = re.sub(r"(?:[^\w\s+-]|%25)(2B|3A)", lambda m: chr(int(m[1], 16)), part.get("zone", "").strip().upper())
    if offset := re.search(r"([+-])(\d\d):?(\d\d)?", zone):
        return (int(offset[2]) * 3600 + int(offset[3] or 0) * 60) * (-1 if offset[1] == "-" else 1)
    return _ZONES.get(zone)


def _style(number: int, match: re.Match[str]) -> str:
    text = match[0]
    if match.groupdict().get("zone"):
        text = match.string[match.start() : match.start("zone")] + "Z" + match.string[match.end("zone") : match.end()]
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=[A-Za-z]{3})\.", "", text)
    text = re.sub(r"(?<=:\d\d)[.,]\d+", "", text)  # a writer may drop the zeros of a fraction, and so all of it
    return f"{number} " + re.sub(r"\d+", "0", re.sub(r"[A-Za-z]{2,}", "a", " ".join(text.split())))


def can_shift_time(time: Time) -> bool:
    """Whether the time names a day, and not only a year, a month, a weekday or a time of day."""
    return not time.period and time.unit not in ("month", "year")


def shift_time(text: str, time: Time, seconds: int) -> str | None:
    """Shift a text that is exactly one time. Return None for an ambiguous date such as `03/04/2026`."""
    parts = match_time(text)
    if parts is None or "one" in parts.re.groupindex:
        return None
    wall = int(time.wall_clocks[0]) + seconds
    if "epoch" in parts.re.groupindex:
        return f"{wall}{text[parts.end('epoch') :]}"
    return replace_ranges(text, sorted(_field_edits(parts, datetime.fromtimestamp(wall, UTC))))


def _field_edits(parts: re.Match[str], moment: datetime) -> Iterator[tuple[int, int, str]]:
    old = {name: text for name, text in parts.groupdict().items() if text}
    numbers = {"year": moment.year, "short": moment.year % 100, "day": moment.day, "minute": moment.minute}
    numbers |= {"second": moment.second, "hour": (moment.hour - 1) % 12 + 1 if "half" in old else moment.hour}
    new = {name: str(number).zfill(len(old[name])) for name, number in numbers.items() if name in old}
    new["month"] = f"{moment.month:02}" if old["month"].isdigit() else _month_name(old["month"], moment.month)
    new["half"] = "A" if moment.hour < 12 else "P"
    if ordinal := _ORDINAL_SUFFIX.match(parts.string, parts.end("day")):
        new["day"] = str(moment.day)
        yield *ordinal.span(), {1: "st", 2: "nd", 3: "rd"}.get(moment.day % 10 if moment.day // 10 != 1 else 0, "th")
    yield from ((*parts.span(name), text) for name, text in new.items() if name in old)
    if "weekday" in old:
        start, name = parts.start("weekday"), calendar.Day(moment.weekday()).name.title()
        written = re.split(r"\W", parts.string[start:])[0]
        yield start, start + len(written), name if len(written) > 3 else name[:3]


def _month_name(like: str, month: int) -> str:
    name = calendar.Month(month).name.title()
    return name if len(like) > 3 else name[:3]


def time_in_list(numbers: Sequence[object]) -> str:
    """The time that a list such as `[2026, 3, 1, 9, 30, 0]` gives, in ISO 8601, or the empty string."""
    if not 3 <= len(numbers) <= 9 or not all(type(number) is int for number in numbers):
        return ""
    year, month, day, hour, minute, second = [*numbers, 0, 0, 0][:6]
    text = f"{year}-{month:02}-{day:02}" + (f"T{hour:02}:{minute:02}:{second:02}" if len(numbers) > 3 else "")
    return text if read_time(text) else ""


def skew_of(exchange: Exchange) -> float:
    """The seconds by which the service's `Date` header is ahead of our clock, or 0 if they about agree."""
    if not (date := read_time(exchange.response.header("date"))):
        return 0.0
    shown = float(date.instant)
    is_in_step = exchange.started - _CLOCK_ERROR_SECONDS < shown < exchange.ended + _CLOCK_ERROR_SECONDS
    return 0.0 if is_in_step else round(shown - exchange.ended, 0)

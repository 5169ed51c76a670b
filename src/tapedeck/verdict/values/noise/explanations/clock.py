"""Clock values: times that follow the moment of some exchange.

Each keeps its distance from that moment, its spelling, its zone and its precision, and a write renews it or keeps it
as the baseline's did.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import ceil

from tapedeck.content.address import format_address
from tapedeck.content.names_and_ids import label_of
from tapedeck.content.times import Time, match_time, read_time, zone_spelling
from tapedeck.content.value_tree import NUMBER
from tapedeck.model.golden import Golden, Shown
from tapedeck.model.suite import Noise
from tapedeck.verdict.values.noise.explanations import encoded_clock
from tapedeck.verdict.values.noise.explanations.evidence import Evidence, LiveValue, Mismatch
from tapedeck.verdict.values.noise.sample_table import SampleRow
from tapedeck.verdict.values.parts.golden_to_live import EQUAL, ValueClasses
from tapedeck.verdict.values.parts.timeline import TICK, Timeline

_ZONE_STEP_SECONDS = 900
_FARTHEST_ZONE_SECONDS = 14 * 3600
_PRESENT_SECONDS = 120
_ROUNDING_SECONDS = 0.0016  # a time may be cut to its millisecond, and a stored start is rounded to the nearest
_DRIFT_OF_A_TICK = 0.0000015  # the kernel corrects its clock, and the last decimal is rounded
_UNIQUE_DECIMALS = 5  # two readings of a clock do not share this many decimals by chance
_UNLIKELY_DECIMALS = 7  # an unchanged writer drops this many zeros in a row once in ten million times


def fit(row: SampleRow, evidence: Evidence) -> Noise | None:
    """Claim a row of times in one style: as `time` if they follow the clock, else as `any-time` unless numeric."""
    times = list(filter(None, map(read_time, row.samples)))
    if len(times) < len(row.samples) or len({time.style for time in times}) > 1:
        return None
    follows = not row.in_template and all(
        timeline.keeps_offset(times[0], time) for timeline, time in zip(evidence.timelines, times, strict=True)
    )
    if not follows:
        return None if all(map(NUMBER.fullmatch, row.samples)) else Noise("any-time")
    decimals = max(time.digits for time in times)
    is_stored = len(evidence.classes[row.samples]) > 1 and max(map(_significant_decimals, times)) >= _UNIQUE_DECIMALS
    has_fixed_width = any(map(_ends_in_zero, row.samples)) and all(time.digits == decimals for time in times)
    return Noise(
        "time",
        scope=EQUAL if is_stored and evidence.is_unique(row) else "",
        least=str(decimals) if has_fixed_width else "",
        most=str(decimals) if decimals != times[0].digits else "",
    )


def service_zone(times: Iterable[tuple[Golden, str]]) -> int:
    """The service's offset from UTC: the one that most of these clock values show."""
    zones: Counter[int] = Counter()
    for golden, text in times:
        zones.update(_zones_shown(golden, text))
    return max(zones, key=zones.__getitem__, default=0)


class ClockCheck:
    def __init__(self, timeline: Timeline, classes: ValueClasses) -> None:
        self._timeline = timeline
        self._classes = classes
        self.goldens: dict[str, str] = {}
        """For each live time with a fraction that has passed, the first golden that it stood for."""
        self._live_of: dict[tuple[str, float], float] = {}
        self._golden_of: dict[tuple[str, float], float] = {}
        self._dropped: dict[tuple[str, str, int], dict[tuple[str, str], int] | None] = {}
        """For each field, the decimals that each reading of the clock lacked, or None once a value had them all."""

    def check(self, noise: Noise, value: LiveValue) -> Mismatch | None:
        if noise.shape:
            return encoded_clock.check(noise, value, self._timeline)
        golden = read_time(value.golden)
        live = read_time(value.live)
        may_stand_still = noise.assumed or not value.expected.case.calibrated  # only runs show that a time must move
        if not golden or not live or (may_stand_still and value.golden == value.live):
            return None
        if noise.shift:
            golden = golden._replace(wall_clocks=tuple(wall + noise.shift for wall in golden.wall_clocks))
        if golden.zone == live.zone and zone_spelling(value.golden) != zone_spelling(value.live):
            return Mismatch("format", "its zone is spelled another way")
        if not self._timeline.keeps_offset(golden, live):
            return Mismatch("value", "it follows the clock, but no longer at the same distance")
        if golden.zone != live.zone and not self._timeline.zone_may_differ(golden.zone, live.zone):
            return Mismatch("format", "another time zone")
        if not self._keeps_precision(noise, value, golden, live):
            return Mismatch("format", "another precision")
        conflict = self._other_renewal(value, golden, live)
        if not conflict and noise.scope and not self._agrees_with_its_twin(value.golden, live, noise.scope):
            conflict = self._classes.pair_or_conflict(value.golden, value.live, noise.scope)
        if conflict:
            return Mismatch("value", conflict)
        if live.digits and not noise.shift:
            self.goldens.setdefault(value.live, value.golden)
        return None

    def _agrees_with_its_twin(self, golden: str, live: Time, scope: str) -> bool:
        """Whether it is the instant that this golden became earlier in the run, or a tick from that.

        One writer may drop final zeros that another keeps. A file system's clock moves in whole milliseconds, so two
        readings of it are equal in most runs by chance.
        """
        twin = read_time(self._classes.live_form(golden, scope) or "")
        if not twin:
            return False
        apart = abs(float(live.instant - twin.instant))
        is_a_tick = 0 < round(apart, 3) <= TICK and abs(apart - round(apart, 3)) <= _DRIFT_OF_A_TICK
        return not apart or is_a_tick

    def _keeps_precision(self, noise: Noise, value: LiveValue, golden: Time, live: Time) -> bool:
        """Whether the time has its golden's decimals. Writers drop final zeros, so a short fraction must recur."""
        is_float = golden.style.startswith("epoch")
        seen = int(noise.most or golden.digits)
        full = min(seen, 6) if is_float else ceil(seen / 3) * 3
        if live.digits > full and not (is_float and full):
            may_have_lost_its_zeros = not full and not value.expected.case.calibrated
            return may_have_lost_its_zeros and live.digits <= 3 and not _ends_in_zero(value.live)
        decimals = min(seen, full)
        field = value.expected.route, format_address(value.path, general=True), full
        if live.digits >= decimals:
            self._dropped[field] = None
            return True
        if (noise.least or _ends_in_zero(value.live)) and not is_float and live.digits:
            return False
        dropped = self._dropped.setdefault(field, {})
        if dropped is not None:
            # Quick answers can read the same millisecond. Each is a reading all the same, if their goldens differ.
            is_copy = any(text == value.live for text, _ in dropped) and not _lies_in(value.shown, live)
            if not is_copy:
                dropped[value.live, value.golden] = decimals - live.digits
        lacking = list((dropped or {}).values())
        has_no_fraction = all(count == decimals for count in lacking)
        return sum(lacking) < (_UNLIKELY_DECIMALS - 1 if has_no_fraction else _UNLIKELY_DECIMALS)

    def _other_renewal(self, value: LiveValue, golden: Time, live: Time) -> str:
        """Say if this exchange renewed a time that the baseline's kept, or the reverse.

        Two times may be equal by chance in one run and not in another. So this needs two facts: the time is one that
        was seen before on just one side, and it lies inside this very exchange on just the other.
        """
        if golden.digits < 3 or not value.expected.case.calibrated:
            return ""
        label = label_of(value.path)
        ours = float(golden.instant)
        theirs = float(live.instant)
        earlier_live = self._live_of.setdefault((label, ours), theirs)
        earlier_golden = self._golden_of.setdefault((label, theirs), ours)
        our_age = value.expected.started - ours
        their_age = value.shown.started - theirs
        ours_is_new = _is_of_this_exchange(our_age, value.expected.elapsed or value.expected.case.elapsed)
        theirs_is_new = _is_of_this_exchange(their_age, value.shown.exchange.ended - value.shown.started)
        doer = "this write" if value.expected.may_hold_new_values else "this read"
        if earlier_live != theirs and our_age > TICK and theirs_is_new:
            return f"{doer} renewed it, and the baseline's kept it"
        if earlier_golden != ours and their_age > TICK and ours_is_new:
            return f"{doer} kept it, and the baseline's renewed it"
        return ""


def _is_of_this_exchange(age: float, lasted: float) -> bool:
    """Whether a time that was so old when an exchange began was read during it, or within a second after it."""
    return -lasted - 1 < age < _ROUNDING_SECONDS


def _lies_in(shown: Shown, time: Time) -> bool:
    """Whether the time, which may be cut short and in any zone, can have been read during the exchange."""
    last_place = 10.0**-time.digits
    since_start = (float(time.instant) + last_place - shown.started) % _ZONE_STEP_SECONDS
    return since_start <= shown.ended - shown.started + last_place


def _significant_decimals(time: Time) -> int:
    return -int((time.instant % 1).normalize().as_tuple().exponent)


def _ends_in_zero(text: str) -> bool:
    parts = match_time(text)
    return bool(parts and (parts.groupdict().get("fraction") or "").endswith("0"))


def _zones_shown(golden: Golden, text: str) -> Iterator[int]:
    """The zone that a time names or, if it shows the present, the zone that it lies in."""
    time = read_time(text)
    if time and time.zone is None and not time.period:
        ahead = float(time.wall_clocks[0]) - golden.started - golden.skew
        zone = round(ahead / _ZONE_STEP_SECONDS) * _ZONE_STEP_SECONDS
        if abs(zone) <= _FARTHEST_ZONE_SECONDS and abs(ahead - zone) < _PRESENT_SECONDS:
            yield zone
    elif time and time.zone is not None and not time.style.startswith("epoch"):
        yield time.zone

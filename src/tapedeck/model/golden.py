"""The two sides of every comparison: a message that a suite holds, and a message that a run showed.

A response and an effect both become one of these. So inference, judging, accepting and the audit treat them alike.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tapedeck.model.exchange import LiveEffect, Request, Response, Sanitized, Side, Surrogate
from tapedeck.model.suite import Case, Effect, Noise


class Golden(Struct, frozen=True):
    """The response of a case, or the judged message of one of its effects."""

    case: Case
    effect: Effect | None = None
    address: str = ""
    """Where its owner's result has the differences of an effect that the service sent, such as `call.PAY[0]`."""

    @property
    def source(self) -> Case | Effect:
        return self.effect or self.case

    @property
    def is_sent(self) -> bool:
        """Whether it is a request that the service sent, and not a response that it gave."""
        return self.effect is not None and not self.effect.asked

    @property
    def side(self) -> Side:
        return "request" if self.is_sent else "response"

    @property
    def owner(self) -> "Golden":
        """The golden in whose result this one is judged."""
        if self.effect is None or self.effect.asked:
            return self
        for asked in self.case.asked_effects:
            if asked.name == self.effect.prompted_by:
                return Golden(self.case, asked)
        return Golden(self.case)

    @property
    def asked_name(self) -> str:
        """The name of the effect if tapedeck asks for it, and otherwise ""."""
        return self.effect.name if self.effect and self.effect.asked else ""

    @property
    def id(self) -> str:
        """Unique in the suite. Unless the service sends the message, it is also the id of its result."""
        if self.effect is None:
            return self.case.id
        if self.effect.asked:
            return f"{self.case.id}+{self.effect.name}"
        return f"{self.owner.id} {self.address}"

    @property
    def route(self) -> str:
        """The messages of one route have the same fields."""
        if self.effect and self.is_sent:
            return f"{self.effect.name} {self.effect.route}"
        return self.source.route

    @property
    def message(self) -> Request | Response:
        return self.source.request if self.is_sent else self.source.response

    @property
    def noise(self) -> dict[str, tuple[Noise, ...]]:
        return self.source.noise

    @property
    def started(self) -> float:
        return self.source.started

    @property
    def elapsed(self) -> float:
        return self.source.elapsed

    @property
    def skew(self) -> float:
        return self.case.skew if self.is_sent else self.source.skew

    @property
    def may_hold_new_values(self) -> bool:
        """Whether the service made up values for it: it answers a write, or the service composed it to send it."""
        return self.is_sent or self.source.writes

    @property
    def retired(self) -> str:
        return self.case.retired or self.owner.source.retired

    def label_of(self, address: str) -> str:
        """Name a value of this message among all the values of its case."""
        if self.address:
            address = f"{self.address}.{address}"
        return f"{self.owner.route} {address}" if self.owner.effect else address

    def with_noise(self, noise: dict[str, tuple[Noise, ...]]) -> "Golden":
        return self.with_message(self.message, noise)

    def with_message(self, message: Request | Response, noise: dict[str, tuple[Noise, ...]]) -> "Golden":
        """A golden whose `source` holds this message and this noise."""
        if self.effect is None:
            return Golden(replace(self.case, response=message, noise=noise))
        if isinstance(message, Request):
            return replace(self, effect=replace(self.effect, request=message, noise=noise))
        return replace(self, effect=replace(self.effect, response=message, noise=noise))


class Shown(Struct, frozen=True):
    """What one run showed in the place of a golden: one side of an exchange."""

    exchange: Sanitized
    side: Side = "response"

    @property
    def message(self) -> Request | Response:
        return self.exchange.request if self.side == "request" else self.exchange.response

    @property
    def target(self) -> str:
        """What the message answers, or "" if it is a request."""
        return "" if self.side == "request" else self.exchange.request.target

    @property
    def started(self) -> float:
        return self.exchange.started

    @property
    def ended(self) -> float:
        """When the message was complete."""
        return self.exchange.started if self.side == "request" else self.exchange.ended

    @property
    def surrogates(self) -> list[Surrogate]:
        return [each for each in self.exchange.surrogates if each.side == self.side]


def shown_by(live: LiveEffect) -> Shown:
    return Shown(live.exchange, "response" if live.asked else "request")


def effect_addresses(effects: Iterable[Effect | LiveEffect]) -> list[str]:
    """The address of each effect that the service sent for a case. Those with one channel and name count from 0."""
    counts: Counter[str] = Counter()
    addresses = []
    for effect in effects:
        prefix = f"{effect.channel}.{effect.name}"
        addresses.append(f"{prefix}[{counts[prefix]}]")
        counts[prefix] += 1
    return addresses


def goldens_with_results(case: Case) -> list[Golden]:
    """What gets a result of its own: the case, and each effect that tapedeck asks for after it."""
    return [Golden(case), *(Golden(case, effect) for effect in case.asked_effects)]


def sent_goldens(owner: Golden) -> list[Golden]:
    """A golden for each effect that the service sends and that is judged in the owner's result."""
    effects = owner.case.sent_during(owner.asked_name)
    return [Golden(owner.case, *pair) for pair in zip(effects, effect_addresses(effects), strict=True)]


def own_goldens(case: Case) -> list[Golden]:
    """The response and every effect but the shared ones, in the order in which they are judged."""
    goldens = []
    for owner in goldens_with_results(case):
        goldens += [owner, *sent_goldens(owner)]
    return goldens


def all_goldens(case: Case) -> list[Golden]:
    """The case's own goldens, and then the shared effects that it holds."""
    before = case.sent_during("")
    addresses = effect_addresses([*before, *case.shared_effects])[len(before) :]
    return [*own_goldens(case), *(Golden(case, *pair) for pair in zip(case.shared_effects, addresses, strict=True))]


def noise_of_result(owner: Golden) -> dict[str, tuple[Noise, ...]]:
    """The noise of all that the owner's result judges, by the addresses that its differences have."""
    noise = dict(owner.noise)
    for sent in sent_goldens(owner):
        for address, listed in sent.noise.items():
            noise[f"{sent.address}.{address}"] = listed
    return noise

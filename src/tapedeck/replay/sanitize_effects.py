"""Sanitize the effects of a pass, whatever their channel."""

from collections.abc import Sequence

from msgspec.structs import replace

from tapedeck.effects.observer import RawEffect
from tapedeck.model.exchange import LiveEffect, Sanitized
from tapedeck.model.suite import Case, Effect
from tapedeck.redact.request_signatures import SignatureLearner
from tapedeck.redact.sanitizer import Sanitizer, effect_to_exchange
from tapedeck.replay.credentials.run_secrets import RunSecrets
from tapedeck.storage.config.keys import named_secrets


class EffectSanitizer:
    """An effect may reveal a secret of an answer, and an answer one of an effect. So effects go first and last."""

    def __init__(self, cases: Sequence[Case], sanitizer: Sanitizer, secrets: RunSecrets) -> None:
        self._sanitizer = sanitizer
        self._secrets = secrets
        named = named_secrets()
        self._signatures = SignatureLearner(sanitizer.vault, named)
        for case in cases:
            for effect in case.effects:
                if effect.signatures and all(each.scheme and each.scheme.secret in named for each in effect.signatures):
                    self._signatures.remember(effect_to_exchange(effect))

    def sanitize(self, case: Case, effects: Sequence[RawEffect]) -> list[LiveEffect]:
        """The result may hold a secret that is learned later, until it has been through `attach`."""
        found = []
        for raw in effects:
            live = LiveEffect(
                channel=raw.channel,
                name=raw.name,
                exchange=self._sanitize(raw, _asked_golden(case, raw)),
                asked=raw.asked,
                writes=raw.writes,
                prompted_by="" if raw.asked else _last_asked_before(raw, effects),
            )
            found.append(live)
        return found

    def attach(self, case: Case, answer: Sanitized, effects: Sequence[LiveEffect]) -> Sanitized:
        """The answer with its effects, which are sanitized again with all the secrets that are known by now."""
        if not effects:
            return answer
        attached = []
        for live in effects:
            clean = self._signatures.attach(self._sanitizer.sanitize(live.exchange), live.exchange.signatures)
            if live.asked:  # it was asked for with the credentials of the case
                clean = self._secrets.as_recorded(case, clean)
            attached.append(replace(live, exchange=clean))
        return replace(answer, effects=tuple(attached))

    def _sanitize(self, raw: RawEffect, golden: Effect | None) -> Sanitized:
        if golden:
            return self._sanitizer.sanitize_answer(raw.exchange, golden)
        exchange, signatures = self._signatures.extract(raw.exchange)
        return self._signatures.attach(self._sanitizer.sanitize(exchange), signatures)


def _last_asked_before(sent: RawEffect, effects: Sequence[RawEffect]) -> str:
    """tapedeck asks only once it has waited for the case's own effects. So what comes later is prompted by that."""
    for other in reversed(effects):
        if other.asked and other.exchange.started <= sent.exchange.started:
            return other.name
    return ""


def _asked_golden(case: Case, raw: RawEffect) -> Effect | None:
    for golden in case.asked_effects:
        if (golden.channel, golden.name) == (raw.channel, raw.name):
            return golden
    return None

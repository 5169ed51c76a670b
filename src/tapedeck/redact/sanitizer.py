"""The sanitizer: the only code that makes a `Sanitized` exchange.

It first learns the secrets that both sides of an exchange reveal, then replaces all the secrets that it knows.
`message_sanitizer` does each of these steps for one message.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from itertools import chain
from types import MappingProxyType

from msgspec.structs import asdict, replace

from tapedeck.content.address import ValuePath
from tapedeck.content.value_tree import replace_ranges
from tapedeck.content.view import View
from tapedeck.model.exchange import (
    Exchange,
    LiveEffect,
    Message,
    Place,
    Request,
    Response,
    Sanitized,
    Signature,
    Surrogate,
)
from tapedeck.model.settings import RedactRules
from tapedeck.model.suite import Case, Effect
from tapedeck.redact.detect.by_collection import may_be_named_by_collection
from tapedeck.redact.detect.by_context import request_suggests_secrets
from tapedeck.redact.detect.by_delivery import DeliveredSecrets
from tapedeck.redact.detect.by_role import may_issue_token
from tapedeck.redact.detect.by_shape import TextDetection, detect_by_shape
from tapedeck.redact.detect.by_wording import detect_by_wording
from tapedeck.redact.detect.run import detect_moved_tokens, detect_possible_tokens, reports_error
from tapedeck.redact.detect.shown_keys import may_show_key
from tapedeck.redact.detect.split_texts import may_stream_a_list
from tapedeck.redact.detect.user_rules import RedactRuleMatcher
from tapedeck.redact.fast_paths.decoded_texts import searchable_texts
from tapedeck.redact.fast_paths.prefilter import index_without_plain_values
from tapedeck.redact.fast_paths.raw_search import raw_texts
from tapedeck.redact.known.credential_places import credential_addresses, find_credential_places
from tapedeck.redact.known.people_search import find_people
from tapedeck.redact.known.secret_traces import SecretTracer
from tapedeck.redact.known.surrogates import make_surrogate
from tapedeck.redact.known.vault import Vault
from tapedeck.redact.message_sanitizer import Examined, MessageSanitizer, UnparsedMessage, decoded_text
from tapedeck.redact.replace.golden_surrogates import repeat_golden_surrogates
from tapedeck.redact.replace.learn_secrets import learn_detections, learn_in_text
from tapedeck.redact.replace.replace_values import apply_hits
from tapedeck.redact.replace.stored_values import GoldenSecrets, StoredValues
from tapedeck.redact.text.leaf_index import LeafIndex

type _Sides = dict[str, Examined]
"""What was found in the `request` and in the `response`."""
type Decoded = Mapping[str, str]
"""What the `request` and the `response` encode outside their headers. A side is missing if that is not known."""

_NOTHING_KNOWN: Decoded = MappingProxyType({})


class Sanitizer:
    def __init__(
        self,
        key: bytes,
        named: Mapping[str, str] | None = None,
        places: Iterable[Place] = (),
        rules: RedactRules | None = None,
        stored: StoredValues | None = None,
    ) -> None:
        self._rules = RedactRuleMatcher(rules or RedactRules())
        self._key = key
        self.vault = Vault(key)
        self.places = set(places)
        self.failures = 0
        self._stored = stored or StoredValues()
        self._messages = MessageSanitizer(self.vault, SecretTracer(key), self._rules, self.places, self._stored)
        for name, value in sorted((named or {}).items()):
            self.vault.learn(value, "credential", name=name)

    @property
    def tracer(self) -> SecretTracer:
        return self._messages.tracer

    @tracer.setter
    def tracer(self, tracer: SecretTracer) -> None:
        self._messages.tracer = tracer

    def trace_with(self, tracer: SecretTracer) -> None:
        """From now on, also find the secrets that the vault has forgotten and this tracer knows."""
        self.tracer = tracer
        tracer.recall_people(self.vault)

    def sanitize(self, exchange: Exchange, decoded: Decoded = _NOTHING_KNOWN) -> Sanitized:
        """Replace the secrets of an exchange, or withhold all of it if that fails.

        In an exchange that is already sanitized, it replaces the secrets learned since. A side that is in `decoded` is
        parsed only if a search of its bytes and of that text finds something.
        """
        clean, _ = self._sanitize_or_withhold(exchange, decoded)
        return clean

    def sanitize_answer(self, answer: Exchange, case: Case | Effect) -> Sanitized:
        """Sanitize a live answer, but keep each value that its case stores unreplaced, so that the two compare.

        Such a value is a surrogate, or one that an older release did not detect and `scan` now reports.
        """
        self._messages.read_golden = partial(self._golden_secrets, case)
        try:
            return repeat_golden_surrogates(self._key, case, answer.response, self.sanitize(answer))
        finally:
            self._messages.read_golden = None

    def sanitize_first_pass(self, exchange: Exchange) -> tuple[Sanitized, Decoded]:
        """Sanitize an exchange that is to be sanitized again. Also return what spares the next pass from parsing it."""
        clean, sides = self._sanitize_or_withhold(exchange, _NOTHING_KNOWN)
        decoded = {}
        for side, examined in sides.items():
            text = decoded_text(getattr(clean, side), examined, exchange.request)
            if text is not None:
                decoded[side] = text
        return clean, decoded

    def may_hold_secret(self, exchange: Sanitized, decoded: Decoded) -> bool:
        """Whether a sanitized exchange may hold a secret that is known or traced by now. It is not parsed."""
        if "request" not in decoded or "response" not in decoded:
            return True
        texts = searchable_texts(exchange.request, decoded["request"])
        texts += searchable_texts(exchange.response, decoded["response"])
        return self._messages.finds_secret(texts)

    def has_secret_places(self, message: Message, exchange: Exchange) -> bool:
        """Whether other exchanges have shown that some place in this message holds a secret, whatever its value."""
        if credential_addresses(self.places, message, exchange.request):
            return True
        delivered = self._messages.delivered
        return bool(delivered and delivered.secrets_in(message, exchange))

    def depends_on_context(self, exchange: Exchange) -> bool:
        """Whether a rule, a known place or the request can change what is secret in the response's body."""
        return self._rules.has_spare_rules or self._needs_whole_index(exchange.response, exchange)

    def sanitize_except_body(self, exchange: Exchange) -> Sanitized:
        """Sanitize all but the response's body, which must have been sanitized before."""
        clean = self.sanitize(replace(exchange, response=replace(exchange.response, body=b"")))
        if clean.response.flaw == "withheld":
            return clean
        return replace(clean, response=replace(clean.response, body=exchange.response.body))

    def learn(self, exchange: Exchange, *, distrust: bool = False) -> None:
        """Learn the secrets of an exchange. With `distrust`, every token-like value of the response is one."""
        request = LeafIndex(View(exchange.request))
        response = LeafIndex(View(exchange.response))
        self._messages.learn(request, exchange)
        self._messages.learn(response, exchange)
        if distrust:
            learn_detections(self.vault, response, detect_possible_tokens(response))

    def learn_moved_tokens(self, answer: Exchange, case: Case, lost: Collection[ValuePath]) -> None:
        """Learn what may be the tokens that are gone from the addresses `lost`, except values that the request sent."""
        live = LeafIndex(View(answer.response))
        sent = LeafIndex(View(answer.request)).text
        moved = detect_moved_tokens(live, LeafIndex(View(case.response)), lost)
        not_sent = (token for token in moved if token.text(live) not in sent)
        learn_detections(self.vault, live, not_sent)

    def learn_credential_places(self, exchange: Sanitized) -> None:
        """Record the addresses at which this response holds a value that later turned out to be a credential."""
        if self._messages.finds_secret(raw_texts(exchange.response)):
            self.places.update(find_credential_places(exchange, self.vault, self.tracer))

    def learn_delivered(self, calls: Iterable[Sanitized], answers: Iterable[Sanitized]) -> bool:
        """Learn the codes and links that the calls deliver to people, from all of some traffic. Return whether any do.

        The exchanges must then be sanitized again. The answers are read only if a call may deliver something.
        """
        delivered = DeliveredSecrets(partial(make_surrogate, self._key, kind="credential"), raw_texts)
        for call in calls:
            delivered.add_call(call)
        if delivered:
            for answer in answers:
                delivered.add_answer(answer)
        for secret in delivered.settle(self._may_stay):
            self.vault.learn(secret, "credential")
        self._messages.delivered = delivered
        return bool(delivered)

    def _may_stay(self, value: str) -> bool:
        is_known = self.vault.is_surrogate(value, "credential") or self._stored.holds(value)
        return is_known or self._rules.spares(value, "credential")

    def confirm_names(self, exchange: Sanitized) -> None:
        """Learn the names and user names in an exchange that only later ones showed to be such."""
        if self.vault.people:
            self._messages.confirm_names(exchange.request)
            self._messages.confirm_names(exchange.response)

    def scrub_text(self, text: str) -> str:
        """Replace the secrets in free text, such as a log, an error message or a label."""
        detections = []
        for detection in chain(detect_by_shape(text), detect_by_wording(text)):
            if not self._rules.spares(text[detection.start : detection.end], detection.kind):
                detections.append(detection)
        for start, end, rule in self._rules.in_text(text):
            detections.append(TextDetection(start, end, rule.kind))
        hits = learn_in_text(self.vault, text, detections)
        hits += self.vault.hits(text)
        text = apply_hits(text, hits)
        return replace_ranges(text, sorted(find_people(self.vault.people, text)))

    def _sanitize_or_withhold(self, exchange: Exchange, decoded: Decoded) -> tuple[Sanitized, _Sides]:
        try:
            return self._sanitize(exchange, decoded)
        except Exception:  # whatever went wrong, the exchange must not get through as it is
            self.failures += 1
            return _withheld(exchange), {}

    def _sanitize(self, exchange: Exchange, decoded: Decoded) -> tuple[Sanitized, _Sides]:
        marks = list(exchange.surrogates) if isinstance(exchange, Sanitized) else []
        self._messages.register_surrogates(marks)
        request = self._examine(exchange.request, exchange, decoded.get("request"))
        response = self._examine(exchange.response, exchange, decoded.get("response"))
        client = exchange.client
        if client and not isinstance(exchange, Sanitized):
            client = self.scrub_text(client)
        clean = Sanitized(
            origin=exchange.origin,
            via=exchange.via,
            dependency=exchange.dependency,
            started=exchange.started,
            ended=exchange.ended,
            client=client,
            request=self._messages.scrub(exchange.request, request, exchange, marks),
            response=self._messages.scrub(exchange.response, response, exchange, marks),
            surrogates=self._scrub_addresses(marks) if marks else (),
        )
        return clean, {"request": request, "response": response}

    def _examine(self, message: Message, exchange: Exchange, decoded: str | None) -> Examined:
        """Learn the secrets of one side, by the quickest way that it allows."""
        if decoded is not None and not self.has_secret_places(message, exchange):
            texts = searchable_texts(message, decoded)
            if not self._messages.finds_secret(texts):
                return UnparsedMessage(texts)
        if self._needs_whole_index(message, exchange):
            return self._messages.examine_whole(message, exchange)
        return self._messages.examine_quickly(message, exchange)

    def _needs_whole_index(self, message: Message, exchange: Exchange) -> bool:
        """Whether a rule, a known place or the other side of the exchange may make a secret of a plain value."""
        request = exchange.request
        if reports_error(message):
            return True
        if isinstance(message, Request) and may_issue_token(message, exchange.response):
            return True
        if isinstance(message, Response) and (may_show_key(request, message) or may_stream_a_list(message, request)):
            return True
        if self.has_secret_places(message, exchange) or may_be_named_by_collection(message, request):
            return True
        return self._rules.has_redact_rules or request_suggests_secrets(request)

    def _golden_secrets(self, case: Case | Effect, live: Message) -> GoldenSecrets:
        """Search the side of a case that a live message is compared with."""
        golden = case.request if isinstance(live, Request) else case.response
        if self._needs_whole_index(golden, effect_to_exchange(case)):
            return GoldenSecrets(case, LeafIndex(View(golden)))
        return GoldenSecrets(case, index_without_plain_values(View(golden)))

    def _scrub_addresses(self, marks: list[Surrogate]) -> tuple[Surrogate, ...]:
        """Replace the secrets in the marks' addresses, which may lead through a key that is a secret."""
        if self._messages.finds_secret([mark.address for mark in marks]):
            for number, mark in enumerate(marks):
                hits = [hit for hit in self.vault.hits(mark.address) if not hit.tag.as_word]
                marks[number] = replace(mark, address=apply_hits(mark.address, hits))
        return tuple(dict.fromkeys(marks))


def restore_sanitized(
    exchange: Exchange, surrogates: tuple[Surrogate, ...] = (), signatures: tuple[Signature, ...] = ()
) -> Sanitized:
    """Mark an exchange as sanitized that was sanitized before it was stored in a file."""
    return Sanitized(**asdict(exchange), surrogates=surrogates, signatures=signatures)


def case_to_exchange(case: Case) -> Sanitized:
    """Convert a case to the exchange that it was made from, which has been sanitized."""
    return Sanitized(
        origin="",
        request=case.request,
        response=case.response,
        started=case.started,
        ended=case.started + case.elapsed,
        effects=tuple(map(_as_live, case.effects)),
    )


def _as_live(effect: Effect) -> LiveEffect:
    return LiveEffect(
        channel=effect.channel,
        name=effect.name,
        exchange=effect_to_exchange(effect),
        asked=effect.asked,
        writes=effect.writes,
        prompted_by=effect.prompted_by,
    )


def effect_to_exchange(effect: Case | Effect) -> Sanitized:
    return Sanitized(
        origin="",
        request=effect.request,
        response=effect.response,
        started=effect.started,
        ended=effect.started + effect.elapsed,
        signatures=effect.signatures,
    )


def _withheld(exchange: Exchange) -> Sanitized:
    return Sanitized(
        origin=exchange.origin,
        request=Request(method=exchange.request.method, target="/", flaw="withheld"),
        response=Response(status=0, flaw="withheld"),
        started=exchange.started,
        ended=exchange.ended,
        dependency=exchange.dependency,
    )

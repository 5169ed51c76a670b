"""The sanitizer: the only maker of `Sanitized` exchanges from raw ones.

It first learns what an exchange shows to be secret, then replaces all that it knows.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from itertools import chain
from typing import Any

from msgspec.structs import asdict, replace

from tapedeck.content.address import Layer, format_address
from tapedeck.content.names_and_ids import resource_of_route
from tapedeck.content.view import View
from tapedeck.model.exchange import Exchange, Message, Place, Request, Response, Sanitized, SecretKind, Surrogate
from tapedeck.model.limits import LAYERS
from tapedeck.model.settings import RedactRules
from tapedeck.model.suite import Case
from tapedeck.redact.detect import (
    Detection,
    detect_at_addresses,
    detect_in_keys,
    detect_possible_tokens,
    detect_secrets,
)
from tapedeck.redact.detect_by_context import is_secret_store_request
from tapedeck.redact.detect_in_text import detect_by_shape, detect_by_wording
from tapedeck.redact.duplicate_keys import index_duplicate_keys, replace_in_duplicate_keys
from tapedeck.redact.leaf_index import LeafIndex, check_nesting_limit
from tapedeck.redact.prefilter import drop_plain_values, splice_prefiltered
from tapedeck.redact.replace_values import HitsByLeaf, SecretReplacer, apply_hits
from tapedeck.redact.secret_traces import SecretTracer
from tapedeck.redact.spelling_search import Hit
from tapedeck.redact.user_rules import RedactRuleMatcher
from tapedeck.redact.vault import KnownSecret, Vault

type _Work = dict[str, tuple[LeafIndex, HitsByLeaf]]
"""For each side of an exchange, what was searched and what was replaced in it."""

_MOST_LOOKED_UP = 256
"""Each leaf that is looked up in its message costs a search of the message."""
_SCHEME = ("header", "authorization", Layer("auth"), "scheme")
"""It reads in lower case, and is no secret."""


class Sanitizer:
    def __init__(
        self,
        key: bytes,
        named: Mapping[str, str] | None = None,
        places: Iterable[Place] = (),
        rules: RedactRules | None = None,
    ) -> None:
        self._rules = RedactRuleMatcher(rules or RedactRules())
        self.vault = Vault(key)
        self.tracer = SecretTracer(key)
        self.places = set(places)
        self.failures = 0
        for name, value in sorted((named or {}).items()):
            self.vault.learn(value, "credential", name=name)

    def sanitize(self, exchange: Exchange, verbatim: Container[str] = ()) -> Sanitized:
        """The exchange without its secrets, or a marker if that fails. A sanitized one gets what was learned since.

        The sides that `draft` found `verbatim` are parsed only if a search of their bytes finds something.
        """
        return self._attempt(exchange, verbatim)[0]

    def draft(self, exchange: Exchange) -> tuple[Sanitized, tuple[str, ...]]:
        """Sanitize an exchange that is to be sanitized again. Also name the sides in which no value is encoded."""
        clean, work = self._attempt(exchange, ())
        return clean, tuple(side for side, done in work.items() if _is_verbatim(getattr(clean, side), *done))

    def learn(self, exchange: Exchange, *, distrust: bool = False) -> None:
        """Only learn. With `distrust`, take every value in the response that could be a token for one."""
        request, response = LeafIndex(View(exchange.request)), LeafIndex(View(exchange.response))
        self._learn(request, exchange)
        self._learn(response, exchange)
        if distrust:
            self._teach(response, detect_possible_tokens(response))

    def learn_credential_places(self, exchange: Sanitized) -> None:
        """Note where this response holds a credential that only showed to be one later."""
        response = exchange.response
        raw = response.body.decode("latin-1") + "\n".join(value for _, value in response.headers)
        traced = {value for value, kind, _, _ in self.tracer.find(raw) if kind == "credential"}
        if not traced and not any(hit.tag.kind == "credential" for hit in self.vault.hits(raw)):
            return
        sheet = LeafIndex(View(response))
        request = exchange.request
        for leaf, text in zip(sheet.leaves, sheet.texts, strict=True):
            known = text in traced or self._is_credential(text)
            if known and text not in request.target and text.encode(errors="replace") not in request.body:
                self.places.add(Place(resource_of_route(request.target), format_address(leaf.path, general=True)))

    def scrub_text(self, text: str) -> str:
        """Free text without its secrets: a log, an error message, a label."""
        sighted = (
            each for each in chain(detect_by_shape(text), detect_by_wording(text)) if not self._spares(text, *each)
        )
        spans = chain(sighted, ((start, end, rule.kind) for start, end, rule in self._rules.in_text(text)))
        own = [hit for start, end, kind in spans if (hit := self._hit(text, start, end, kind, sure=False))]
        return apply_hits(text, own + self.vault.hits(text))

    def _is_credential(self, text: str) -> bool:
        whole = (hit for hit in self.vault.hits(text) if hit.end - hit.start == len(text))
        return any(hit.new == hit.tag.surrogate and hit.tag.kind == "credential" for hit in whole)

    def _spares(self, text: str, start: int, end: int, kind: SecretKind) -> bool:
        return self._rules.spares(text[start:end], kind)

    def _attempt(self, exchange: Exchange, verbatim: Container[str]) -> tuple[Sanitized, _Work]:
        try:
            return self._sanitize(exchange, verbatim)
        except Exception:  # whatever went wrong, the exchange must not get through as it is
            self.failures += 1
            return _marker(exchange), {}

    def _sanitize(self, exchange: Exchange, verbatim: Container[str]) -> tuple[Sanitized, _Work]:
        marks = list(exchange.surrogates) if isinstance(exchange, Sanitized) else []
        for mark in marks:
            self.vault.register_surrogate(mark.text, mark.kind)
        request = self._sheet(exchange.request, exchange, "request" in verbatim)
        response = self._sheet(exchange.response, exchange, "response" in verbatim)
        in_request, in_response = self._learn(request, exchange), self._learn(response, exchange)
        clean = Sanitized(
            origin=exchange.origin,
            via=exchange.via,
            started=exchange.started,
            ended=exchange.ended,
            client=exchange.client if isinstance(exchange, Sanitized) else self.scrub_text(exchange.client),
            request=self._scrub(request, in_request, exchange, marks),
            response=self._scrub(response, in_response, exchange, marks),
            surrogates=self._safe(marks),
        )
        return clean, {"request": (request, in_request), "response": (response, in_response)}

    def _sheet(self, message: Message, exchange: Exchange, verbatim: bool) -> LeafIndex:
        """Where a rule, a place or a store may make any value secret, none can be skimmed over."""
        view = View(message)
        if self._rules.add_any or is_secret_store_request(exchange.request) or self._addresses(message, exchange):
            return LeafIndex(view)
        untouched = verbatim and not any(self.tracer.find(_as_sent(message)))
        return LeafIndex(view, {} if untouched else drop_plain_values(view))

    def _addresses(self, message: Message, exchange: Exchange) -> set[str]:
        if not self.places or isinstance(message, Request):
            return set()
        resource = resource_of_route(exchange.request.target)
        return {place.address for place in self.places if place.resource == resource}

    def _learn(self, sheet: LeafIndex, exchange: Exchange) -> HitsByLeaf:
        if not sheet.tree:
            return defaultdict(list)
        found = detect_at_addresses(sheet, self._addresses(sheet.view.message, exchange))
        if isinstance(exchange, Sanitized):
            self.tracer.recall(f"{sheet.text}\n{_as_sent(sheet.view.message)}", self.vault)
            return self._teach(sheet, self._rules.unspared(found, sheet, exchange.request))
        check_nesting_limit(sheet)
        for value, kind in detect_in_keys(sheet.tree):
            if not self._rules.spares(value, kind):
                self._hit(value, 0, len(value), kind, sure=True)
        found = chain(found, detect_secrets(sheet, exchange.request))
        return self._teach(sheet, self._rules.applied(found, sheet, exchange.request))

    def _hidden(self, sheet: LeafIndex, request: Request) -> dict[str, str]:
        """The new text for each secret that a repeated key hides."""
        if not (hidden := index_duplicate_keys(sheet)):
            return {}
        changes = self._teach(hidden, self._rules.applied(detect_secrets(hidden, request), hidden, request))
        return {hidden.texts[leaf]: apply_hits(hidden.texts[leaf], hits) for leaf, hits in changes.items()}

    def _safe(self, marks: list[Surrogate]) -> tuple[Surrogate, ...]:
        """An address may lead through a key that is a secret."""
        if self.vault.hits("\n".join(mark.address for mark in marks)):
            hits = ([hit for hit in self.vault.hits(mark.address) if not hit.tag.as_word] for mark in marks)
            marks = [
                replace(mark, address=apply_hits(mark.address, each)) for mark, each in zip(marks, hits, strict=True)
            ]
        return tuple(dict.fromkeys(marks))

    def _teach(self, sheet: LeafIndex, found: Iterable[Detection]) -> HitsByLeaf:
        changes: HitsByLeaf = defaultdict(list)
        covered: set[int] = set()
        for leaf, start, end, kind, sure in found:
            text = sheet.texts[leaf]
            if leaf in covered:
                continue
            if hit := self._hit(text, start, end, kind, sure):
                changes[leaf].append(hit)
            if end - start == len(text) and (hit or self.vault.is_surrogate(text, kind)):
                covered.update((leaf, *sheet.below(leaf)))
        return changes

    def _hit(self, text: str, start: int, end: int, kind: SecretKind, sure: bool) -> Hit[KnownSecret] | None:
        """Learn a value, unless it is a surrogate, or is made of a secret that replay must be able to put back."""
        value = text[start:end]
        if self.vault.is_surrogate(value, kind) or self.vault.spells_a_secret(value):
            return None
        parts = (hit.tag for hit in self.vault.hits(value) if hit.end - hit.start < len(value))
        if any(part.name and not part.as_word for part in parts):
            return None
        entry = self.vault.learn(value, kind, sure=sure)
        return Hit(start, end, entry.surrogate, entry)

    def _scrub(self, sheet: LeafIndex, changes: HitsByLeaf, exchange: Exchange, marks: list[Surrogate]) -> Any:
        if sheet.is_prefiltered:
            if done := self._scrub_skimmed(sheet, changes, marks):
                return done
            sheet = LeafIndex(sheet.view)
            changes = self._learn(sheet, exchange)
        rewriter = SecretReplacer(self.vault, sheet.view.message, marks)
        hidden = {} if isinstance(exchange, Sanitized) else self._hidden(sheet, exchange.request)
        for _ in range(LAYERS):
            edits, finished = rewriter.edits(sheet, changes)
            message = sheet.view.splice(edits) if edits else sheet.view.message
            if finished:
                return rewriter.sweep(replace_in_duplicate_keys(message, hidden))
            sheet = LeafIndex(View(message))
            changes = self._learn(sheet, exchange)
        raise RuntimeError("replacing does not settle")

    def _scrub_skimmed(self, sheet: LeafIndex, changes: HitsByLeaf, marks: list[Surrogate]) -> Message | None:
        """None if one round is not enough, or if a secret is left in what was skimmed over."""
        own: list[Surrogate] = []
        edits, finished = SecretReplacer(self.vault, sheet.view.message, own).edits(sheet, changes)
        message: Message = splice_prefiltered(sheet.view, edits) if edits else sheet.view.message
        if not finished or self.vault.hits(_as_sent(message, "latin-1")):
            return None
        marks += own
        return message


def _as_sent(message: Message, charset: str = "utf-8") -> str:
    target = message.target if isinstance(message, Request) else ""
    return "\n".join((target, *chain.from_iterable(message.headers), message.body.decode(charset, "replace")))


def _is_verbatim(clean: Message, sheet: LeafIndex, changes: HitsByLeaf) -> bool:
    """Whether each leaf stands in the message as it reads. What was skimmed over always does."""
    if not sheet.is_prefiltered or len(sheet.texts) > _MOST_LOOKED_UP:
        return False
    sent, named = _as_sent(clean), (n for n, leaf in enumerate(sheet.leaves) if leaf.path != _SCHEME)
    return all(apply_hits(sheet.texts[n], changes.get(n, [])) in sent for n in named)


def _marker(exchange: Exchange) -> Sanitized:
    return Sanitized(
        origin=exchange.origin,
        request=Request(method=exchange.request.method, target="/", flaw="withheld"),
        response=Response(status=0, flaw="withheld"),
        started=exchange.started,
        ended=exchange.ended,
    )


def restore_sanitized(exchange: Exchange, surrogates: tuple[Surrogate, ...] = ()) -> Sanitized:
    """Give its type back to an exchange that was sanitized, stored in a file and read again."""
    return Sanitized(**asdict(exchange), surrogates=surrogates)


def case_to_exchange(case: Case) -> Sanitized:
    """Convert a case to the exchange that it was made from, which has been sanitized."""
    ended = case.started + case.elapsed
    return Sanitized(origin="", request=case.request, response=case.response, started=case.started, ended=ended)

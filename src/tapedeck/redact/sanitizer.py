"""The sanitizer: the only code that makes a `Sanitized` exchange.

It first learns the secrets that an exchange reveals, then replaces all the secrets that it knows.
"""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tapedeck.content.address import ValuePath, format_address
from tapedeck.content.names_and_ids import resource_of_route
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
from tapedeck.model.limits import LAYERS
from tapedeck.model.settings import RedactRules
from tapedeck.model.suite import Case, Effect
from tapedeck.redact.detect.by_context import request_suggests_secrets
from tapedeck.redact.detect.by_name import is_distinctive
from tapedeck.redact.detect.by_role import may_issue_token
from tapedeck.redact.detect.by_shape import TextDetection, detect_by_shape
from tapedeck.redact.detect.by_wording import detect_by_wording
from tapedeck.redact.detect.run import (
    Detection,
    detect_at_addresses,
    detect_in_keys,
    detect_moved_tokens,
    detect_possible_tokens,
    detect_secrets,
    reports_error,
)
from tapedeck.redact.detect.shown_keys import may_show_key
from tapedeck.redact.detect.split_texts import find_split_texts, may_stream_a_list
from tapedeck.redact.detect.user_rules import RedactRuleMatcher
from tapedeck.redact.fast_paths.plain_values import is_plain_outside_headers
from tapedeck.redact.fast_paths.prefilter import index_without_plain_values, splice_prefiltered
from tapedeck.redact.fast_paths.raw_search import RawSearch, raw_texts
from tapedeck.redact.fast_paths.repeated_headers import RepeatedHeaders, RepeatedMessage, unchanged_message
from tapedeck.redact.known.people_search import find_people
from tapedeck.redact.known.secret_traces import SecretTracer
from tapedeck.redact.known.vault import Vault
from tapedeck.redact.replace.find_copies import CopyFinder
from tapedeck.redact.replace.golden_surrogates import repeat_golden_surrogates
from tapedeck.redact.replace.learn_secrets import learn_detections, learn_in_text, learn_value
from tapedeck.redact.replace.replace_values import HitsByLeaf, SecretReplacer, apply_hits, replace_in_duplicate_keys
from tapedeck.redact.replace.stored_values import GoldenSecrets, StoredValues
from tapedeck.redact.text.leaf_index import LeafIndex, check_nesting_limit, index_duplicate_keys

_MAX_VERBATIM_LEAVES = 256
"""Checking that a leaf is verbatim costs one search of its message."""


class _Searched(Struct):
    index: LeafIndex
    changes: HitsByLeaf


type _Side = _Searched | RepeatedMessage
type _Sides = dict[str, _Side]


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
        self.tracer = SecretTracer(key)
        self._raw_search, self._repeated_headers = RawSearch(self.vault), RepeatedHeaders(self.vault)
        self._stored = stored or StoredValues()
        self._copies = CopyFinder(self.vault, self._rules, self._stored)
        self.places = set(places)
        self.failures = 0
        self._case: Case | Effect | None = None
        for name, value in sorted((named or {}).items()):
            self.vault.learn(value, "credential", name=name)

    def trace_with(self, tracer: SecretTracer) -> None:
        """From now on, also find the secrets that the vault has forgotten and this tracer knows."""
        self.tracer = tracer
        tracer.recall_people(self.vault)

    def sanitize(self, exchange: Exchange, verbatim: Container[str] = ()) -> Sanitized:
        """Replace the secrets of an exchange, or withhold all of it if that fails.

        In an exchange that is already sanitized, it replaces the secrets learned since. The sides that
        `sanitize_first_pass` found `verbatim` are parsed only if a search of their bytes finds something.
        """
        return self._sanitize_or_withhold(exchange, verbatim)[0]

    def sanitize_answer(self, answer: Exchange, case: Case | Effect) -> Sanitized:
        """Sanitize a live answer, but keep each value that its case stores unreplaced, so that the two compare.

        Such a value is a surrogate, or one that an older release did not detect and `scan` now reports.
        """
        self._case = case
        try:
            return repeat_golden_surrogates(self._key, case, answer.response, self.sanitize(answer))
        finally:
            self._case = None

    def sanitize_first_pass(self, exchange: Exchange) -> tuple[Sanitized, tuple[str, ...]]:
        """Sanitize an exchange that is to be sanitized again. Also name the sides in which no value is encoded."""
        clean, sides = self._sanitize_or_withhold(exchange, ())
        return clean, tuple([name for name, side in sides.items() if _is_verbatim(getattr(clean, name), side)])

    def depends_on_context(self, exchange: Exchange) -> bool:
        """Whether a rule, a known place or the request can change what is secret in the response's body."""
        return self._rules.has_spare_rules or self._needs_whole_index(exchange.response, exchange)

    def sanitize_except_body(self, exchange: Exchange) -> Sanitized:
        """Sanitize all but the response's body, which must have been sanitized before."""
        clean = self.sanitize(replace(exchange, response=replace(exchange.response, body=b"")))
        body = b"" if clean.response.flaw == "withheld" else exchange.response.body
        return replace(clean, response=replace(clean.response, body=body))

    def learn(self, exchange: Exchange, *, distrust: bool = False) -> None:
        """Learn the secrets of an exchange. With `distrust`, every token-like value of the response is one."""
        request, response = LeafIndex(View(exchange.request)), LeafIndex(View(exchange.response))
        self._detect_and_learn(request, exchange)
        self._detect_and_learn(response, exchange)
        if distrust:
            learn_detections(self.vault, response, detect_possible_tokens(response))

    def learn_moved_tokens(self, answer: Exchange, case: Case, lost: Collection[ValuePath]) -> None:
        """Learn what may be the tokens that are gone from the addresses `lost`, except values that the request sent."""
        live, sent = LeafIndex(View(answer.response)), LeafIndex(View(answer.request)).text
        found = detect_moved_tokens(live, LeafIndex(View(case.response)), lost)
        learn_detections(self.vault, live, (each for each in found if each.text(live) not in sent))

    def learn_credential_places(self, exchange: Sanitized) -> None:
        """Record the addresses at which this response holds a value that later turned out to be a credential."""
        response = exchange.response
        if not self._raw_search.finds_secret(raw_texts(response), self.tracer):
            return
        raw = response.body.decode("latin-1") + "\n".join(value for _, value in response.headers)
        traced = {value for value, kind, _, _ in self.tracer.find(raw) if kind == "credential"}
        if not traced and not any(hit.tag.kind == "credential" for hit in self.vault.hits(raw)):
            return
        index = LeafIndex(View(response))
        request = exchange.request
        for leaf, text in zip(index.leaves, index.texts, strict=True):
            known = text in traced or self._is_credential(text)
            if known and text not in request.target and text.encode(errors="replace") not in request.body:
                self.places.add(Place(resource_of_route(request.target), format_address(leaf.path, general=True)))

    def confirm_names(self, exchange: Sanitized) -> None:
        """Learn the names and user names in an exchange that only later ones showed to be such."""
        for message in (exchange.request, exchange.response) if self.vault.people else ():
            if self._holds_secret(unchanged_message(message)):
                self._copies.confirm_names(LeafIndex(View(message)))

    def scrub_text(self, text: str) -> str:
        """Replace the secrets in free text, such as a log, an error message or a label."""
        detected = chain(detect_by_shape(text), detect_by_wording(text))
        found = [each for each in detected if not self._rules.spares(text[each.start : each.end], each.kind)]
        found += [TextDetection(start, end, rule.kind) for start, end, rule in self._rules.in_text(text)]
        text = apply_hits(text, learn_in_text(self.vault, text, found) + self.vault.hits(text))
        return replace_ranges(text, sorted(find_people(self.vault.people, text)))

    def _is_credential(self, text: str) -> bool:
        whole = (hit for hit in self.vault.hits(text) if hit.end - hit.start == len(text))
        return any(hit.new == hit.tag.surrogate and hit.tag.kind == "credential" for hit in whole)

    def _sanitize_or_withhold(self, exchange: Exchange, verbatim: Container[str]) -> tuple[Sanitized, _Sides]:
        try:
            return self._sanitize(exchange, verbatim)
        except Exception:  # whatever went wrong, the exchange must not get through as it is
            self.failures += 1
            return _withheld(exchange), {}

    def _sanitize(self, exchange: Exchange, verbatim: Container[str]) -> tuple[Sanitized, _Sides]:
        marks = list(exchange.surrogates) if isinstance(exchange, Sanitized) else []
        self._register(marks)
        request = self._examine(exchange.request, exchange, "request" in verbatim)
        response = self._examine(exchange.response, exchange, "response" in verbatim)
        client = exchange.client
        clean = Sanitized(
            origin=exchange.origin,
            via=exchange.via,
            dependency=exchange.dependency,
            started=exchange.started,
            ended=exchange.ended,
            client=client if not client or isinstance(exchange, Sanitized) else self.scrub_text(client),
            request=self._scrub(exchange.request, request, exchange, marks),
            response=self._scrub(exchange.response, response, exchange, marks),
            surrogates=self._scrub_addresses(marks) if marks else (),
        )
        return clean, {"request": request, "response": response}

    def _register(self, marks: list[Surrogate]) -> None:
        for mark in marks:
            self.vault.register_surrogate(mark.text, mark.kind)

    def _examine(self, message: Message, exchange: Exchange, verbatim: bool) -> _Side:
        """Learn the secrets of one side, by the quickest way that it allows."""
        if self._needs_whole_index(message, exchange):
            return self._search(LeafIndex(View(message)), exchange)
        if isinstance(exchange, Sanitized):
            if verbatim or is_plain_outside_headers(message):
                unchanged = unchanged_message(message)
                if not self._holds_secret(unchanged):
                    return unchanged
        elif is_plain_outside_headers(message) and (
            repeated := self._repeated_headers.repeat(message, is_call=bool(exchange.dependency))
        ):
            return repeated
        index = index_without_plain_values(View(message), seal_jwt=not isinstance(exchange, Sanitized))
        searched = self._search(index, exchange)
        return searched if _replaces_all_sealed(searched) else self._search(LeafIndex(index.view), exchange)

    def _search(self, index: LeafIndex, exchange: Exchange) -> _Searched:
        return _Searched(index, self._detect_and_learn(index, exchange))

    def _holds_secret(self, repeated: RepeatedMessage) -> bool:
        return self._raw_search.finds_secret(repeated.texts, self.tracer)

    def _needs_whole_index(self, message: Message, exchange: Exchange) -> bool:
        """Whether a rule, a known place or the other side of the exchange may make a secret of a plain value."""
        if reports_error(message) or (isinstance(message, Request) and may_issue_token(message, exchange.response)):
            return True
        if isinstance(message, Response) and (
            may_show_key(exchange.request, message) or may_stream_a_list(message, exchange.request)
        ):
            return True
        has_places = bool(self._credential_addresses(message, exchange))
        return has_places or self._rules.has_redact_rules or request_suggests_secrets(exchange.request)

    def _credential_addresses(self, message: Message, exchange: Exchange) -> set[str]:
        if not self.places or isinstance(message, Request):
            return set()
        resource = resource_of_route(exchange.request.target)
        return {place.address for place in self.places if place.resource == resource}

    def _detect_and_learn(self, index: LeafIndex, exchange: Exchange) -> HitsByLeaf:
        found = detect_at_addresses(index, self._credential_addresses(index.view.message, exchange))
        if isinstance(exchange, Sanitized):
            joined = [split.text for split in find_split_texts(index, exchange.request)]
            self.tracer.recall("\n".join([index.text, *joined, *raw_texts(index.view.message)]), self.vault)
            return learn_detections(self.vault, index, self._rules.drop_spared(found, index, exchange.request))
        check_nesting_limit(index)
        for value, kind in detect_in_keys(index.tree):
            if not self._rules.spares(value, kind):
                learn_value(self.vault, value, 0, len(value), kind, sure=True)
        detected = detect_secrets(index, exchange.request, exchange.response)
        new = self._not_in_case(self._case, index, detected) if self._case else self._not_in_suite(index, detected)
        return learn_detections(self.vault, index, self._rules.apply(chain(found, new), index, exchange.request))

    def _not_in_suite(self, index: LeafIndex, found: Iterable[Detection]) -> Iterator[Detection]:
        """Drop what the suite stores as it is, from a message whose case is not known, such as a call."""
        for each in found:
            value = each.text(index)
            is_known = each.sure or value in self.vault or self.vault.is_surrogate(value, each.kind)
            if is_known or not self._stored.holds(value, index.leaves[each.leaf].label):
                yield each

    def _not_in_case(self, case: Case | Effect, index: LeafIndex, found: Iterable[Detection]) -> Iterator[Detection]:
        """Drop what the case stores as it is, and a new value where the case stores one that was never replaced."""
        golden: GoldenSecrets | None = None
        for each in found:
            value = each.text(index)
            if not (value in self.vault and is_distinctive(value)):
                golden = golden or self._golden_secrets(case, index.view.message)
                if golden.holds(value, index.leaves[each.leaf].path, each):
                    continue
            yield each

    def _golden_secrets(self, case: Case | Effect, live: Message) -> GoldenSecrets:
        side = case.request if isinstance(live, Request) else case.response
        is_whole = self._needs_whole_index(side, effect_to_exchange(case))
        return GoldenSecrets(case, LeafIndex(View(side)) if is_whole else index_without_plain_values(View(side)))

    def _duplicate_key_edits(self, index: LeafIndex, request: Request) -> dict[str, str]:
        """The new text for each secret that a repeated key hides."""
        if not (hidden := index_duplicate_keys(index)):
            return {}
        changes = learn_detections(
            self.vault, hidden, self._rules.apply(detect_secrets(hidden, request), hidden, request)
        )
        return {hidden.texts[leaf]: apply_hits(hidden.texts[leaf], hits) for leaf, hits in changes.items()}

    def _scrub_addresses(self, marks: list[Surrogate]) -> tuple[Surrogate, ...]:
        """Replace the secrets in the marks' addresses, which may lead through a key that is a secret."""
        if self._raw_search.finds_secret([mark.address for mark in marks], self.tracer):
            for number, mark in enumerate(marks):
                hits = [hit for hit in self.vault.hits(mark.address) if not hit.tag.as_word]
                marks[number] = replace(mark, address=apply_hits(mark.address, hits))
        return tuple(dict.fromkeys(marks))

    def _scrub(self, message: Message, side: _Side, exchange: Exchange, marks: list[Surrogate]) -> Any:
        is_call = bool(exchange.dependency)
        if isinstance(side, RepeatedMessage):
            if not self._holds_secret(side):
                marks += side.marks
                return side.clean
            side = self._search(LeafIndex(View(message)), exchange)
        elif side.index.is_prefiltered:
            if done := self._scrub_prefiltered(side, exchange, marks):
                return done
            side = self._search(LeafIndex(side.index.view), exchange)
        index, changes = side.index, side.changes
        replacer = SecretReplacer(self.vault, index.view.message, marks, is_call=is_call)
        hidden = {} if isinstance(exchange, Sanitized) else self._duplicate_key_edits(index, exchange.request)
        for _ in range(LAYERS):
            self._copies.add_copies(index, exchange, changes, marks)
            edits, finished = replacer.edits(index, changes)
            message = index.view.splice(edits) if edits else index.view.message
            if finished:
                return replacer.sweep(replace_in_duplicate_keys(message, hidden))
            self._register(marks)
            index = LeafIndex(View(message))
            changes = self._detect_and_learn(index, exchange)
        raise RuntimeError("replacing does not settle")

    def _scrub_prefiltered(self, side: _Searched, exchange: Exchange, marks: list[Surrogate]) -> Message | None:
        """Replace the secrets in one round, or return None if that is not enough or a known secret remains."""
        index, changes, own, is_call = side.index, side.changes, list[Surrogate](), bool(exchange.dependency)
        self._copies.add_copies(index, exchange, changes, own)
        edits, finished = SecretReplacer(self.vault, index.view.message, own, is_call=is_call).edits(index, changes)
        message: Message = splice_prefiltered(index.view, edits) if edits else index.view.message
        if not finished or self._raw_search.finds_secret(raw_texts(message), self.tracer):
            return None
        may_differ_next_time = isinstance(exchange, Sanitized) or self._case or self._rules.has_spare_rules
        if not may_differ_next_time:
            self._repeated_headers.remember(index, changes, message, own, is_call=is_call)
        marks += own
        return message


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


def _replaces_all_sealed(side: _Searched) -> bool:
    texts = side.index.texts
    sealed = (leaf for leaf, text in enumerate(texts) if text in side.index.sealed)
    return all(any(hit.end - hit.start == len(texts[leaf]) for hit in side.changes.get(leaf, ())) for leaf in sealed)


def _is_verbatim(clean: Message, side: _Side) -> bool:
    """Whether every leaf outside the headers can be found in the unparsed message. Plain ones always can."""
    if isinstance(side, RepeatedMessage):
        return True
    index, changes = side.index, side.changes
    if not index.is_prefiltered or len(index.texts) > _MAX_VERBATIM_LEAVES:
        return False
    sent, numbers = "\n".join(raw_texts(clean)), (n for n, leaf in enumerate(index.leaves) if leaf.path[0] != "header")
    return all(apply_hits(index.texts[n], changes.get(n, [])) in sent for n in numbers)


def _withheld(exchange: Exchange) -> Sanitized:
    return Sanitized(
        origin=exchange.origin,
        request=Request(method=exchange.request.method, target="/", flaw="withheld"),
        response=Response(status=0, flaw="withheld"),
        started=exchange.started,
        ended=exchange.ended,
        dependency=exchange.dependency,
    )

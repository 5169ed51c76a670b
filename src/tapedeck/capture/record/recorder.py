"""Label each captured exchange with its client, then add it to the tape or count why it was left out."""

import hashlib
import hmac
import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec.structs import replace

from tapedeck.capture.ingest.tape_builder import TapeBuilder
from tapedeck.capture.record.calls import CallCapture
from tapedeck.content.compression import decompress_message, has_no_body
from tapedeck.content.path_prefix import exchange_without_prefix, is_below
from tapedeck.content.service_origins import port_of
from tapedeck.content.stream_records import without_partial_record
from tapedeck.model.capture_events import Captured, NotCaptured
from tapedeck.model.exchange import Exchange, Request
from tapedeck.model.limits import HELD_BYTES
from tapedeck.model.record_options import ProxyOptions, RecordFilter
from tapedeck.model.rules import route_matches

_LABEL_BYTES = 4
"""`is_consumer_name` tells a hashed label from a name by its eight hex digits."""
_FILTERED = "filtered out"
_OTHER_HOSTS = "to other hosts"
_TLS_ADVICE = " A service with a CA of its own needs --ca, and one that asks for a certificate needs --client-cert."


class Recorder:
    def __init__(
        self,
        builder: TapeBuilder,
        proxy: ProxyOptions,
        selection: RecordFilter,
        calls: CallCapture,
        warn: Callable[[str], None],
    ) -> None:
        self.skipped: Counter[str] = Counter()
        """How much was not recorded, by reason."""
        self._builder = builder
        self._selection = selection
        self._warn = warn
        self._hosts: re.Pattern[str] | None = None
        if proxy.hosts:
            self._hosts = re.compile("|".join(proxy.host_patterns), re.IGNORECASE)
        self._prefix = proxy.prefix
        self._warned: set[str] = set()
        self._calls = calls
        self._last_rank = 0
        for secret in calls.secrets:
            builder.sanitizer.vault.learn(secret, "credential", sure=True)

    def record_calls(self) -> None:
        """Add the calls that have ended since the last time. No filter applies to them."""
        for call in self._calls.take():
            self._builder.add(call, self._last_rank)

    def record(self, event: Captured | NotCaptured) -> None:
        if isinstance(event, NotCaptured):
            self._count_not_captured(event)
            return
        exchange = event.exchange
        client = client_label(exchange.request, event.address, self._selection.consumer_header, self._builder.key)
        if reason := self._reason_to_skip(exchange, client):
            self._skip(exchange, reason)
        else:
            self._add(replace(exchange, client=client), event.rank)

    def _skip(self, exchange: Exchange, reason: str) -> None:
        self.skipped[reason] += 1
        body_bytes = len(exchange.request.body) + len(exchange.response.body)
        if reason == _FILTERED and body_bytes <= HELD_BYTES:
            self._builder.learn(_decompress(exchange))  # an excluded login still says which values are secrets

    def _add(self, exchange: Exchange, rank: int) -> None:
        exchange = self._calls.with_stored_urls(_decompress(exchange))
        self._last_rank = rank
        if self._prefix:
            self._builder.add(exchange_without_prefix(exchange, self._prefix), rank)
        else:
            self._builder.add(exchange, rank)
        if exchange.via and "links" not in self._warned and _links_to_origin(exchange):
            self._warn_once(
                "links",
                f"responses hold absolute links to {exchange.origin}, and a client that follows one goes around the "
                f"recorder. Record with --host {urlsplit(exchange.origin).netloc} in place of --target to catch those.",
            )

    def _reason_to_skip(self, exchange: Exchange, client: str) -> str:
        if self._is_other_host(exchange.origin):
            return _OTHER_HOSTS
        if self._prefix and not is_below(exchange.request.target, self._prefix):
            return "outside the target's path"
        if self._is_filtered_out(exchange.request):
            return _FILTERED
        if not _is_sampled(client, self._selection.sample):
            return "outside the sample"
        return ""

    def _is_filtered_out(self, request: Request) -> bool:
        route = f"{request.method} {request.path.removeprefix(self._prefix)}"
        include = self._selection.include
        if include and not any(route_matches(pattern, route) for pattern in include):
            return True
        return any(route_matches(pattern, route) for pattern in self._selection.exclude)

    def _is_other_host(self, origin: str) -> bool:
        if not self._hosts or not origin:
            return False
        host_and_port = f"{urlsplit(origin).hostname}:{port_of(origin)}"
        return not self._hosts.match(host_and_port)

    def _count_not_captured(self, event: NotCaptured) -> None:
        if self._is_other_host(event.origin):
            self.skipped[_OTHER_HOSTS] += 1
            return
        self.skipped[event.why] += 1
        if event.detail:
            cause, _, _ = event.detail.partition(": b")  # mitmproxy goes on to quote the bytes that it could not read
            advice = _TLS_ADVICE if event.origin.startswith("https:") else ""
            self._warn_once("unanswered", f"a request to {event.origin} got no response: {cause.rstrip('.')}.{advice}")

    def _warn_once(self, topic: str, text: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            self._warn(self._builder.sanitizer.scrub_text(text))


def client_label(request: Request, address: str, consumer_header: str, key: bytes) -> str:
    """Return the consumer name in the request, or else a keyed hash of the client's address and user agent."""
    if consumer_header:
        consumer = request.header(consumer_header.lower()).strip()
        if consumer:
            return consumer
    first_hop, _, _ = request.header("x-forwarded-for").partition(",")
    address = first_hop.strip() or address
    return _hashed_label(key, address, request.header("user-agent"))


def _decompress(exchange: Exchange) -> Exchange:
    request = exchange.request
    response = exchange.response
    if has_no_body(request.method, response):
        response = replace(response, body=b"", flaw=None)
    response = without_partial_record(decompress_message(response))  # half a record would keep the rest from parsing
    return replace(exchange, request=decompress_message(request), response=response)


def _links_to_origin(exchange: Exchange) -> bool:
    body = exchange.response.body
    json_escaped = exchange.origin.replace("/", r"\/")
    return exchange.origin.encode() in body or json_escaped.encode() in body


@lru_cache(maxsize=256)
def _hashed_label(key: bytes, address: str, agent: str) -> str:
    digest = hmac.digest(key, f"client {address} {agent}".encode(), "sha256")
    return "client-" + digest[:_LABEL_BYTES].hex()


def _is_sampled(label: str, share: float) -> bool:
    """Whether a client is in the sample. Its label alone decides, so all or none of its exchanges are recorded."""
    if share >= 1:
        return True
    digest = hashlib.sha256(label.encode()).digest()
    first_64_bits = int.from_bytes(digest[:8])
    return first_64_bits < share * 2**64

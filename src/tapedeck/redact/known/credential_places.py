"""The places where a service's responses hold credentials. Any value in such a place is taken for one."""

from collections.abc import Collection, Iterator

from tapedeck.content.address import format_address
from tapedeck.content.names_and_ids import resource_of_route
from tapedeck.content.view import View
from tapedeck.model.exchange import Exchange, Message, Place, Request
from tapedeck.redact.known.secret_traces import SecretTracer
from tapedeck.redact.known.vault import Vault
from tapedeck.redact.text.leaf_index import LeafIndex


def credential_addresses(places: Collection[Place], message: Message, request: Request) -> set[str]:
    """The addresses at which a message holds credentials. Only the response to the request has any."""
    if not places or isinstance(message, Request):
        return set()
    resource = resource_of_route(request.target)
    return {place.address for place in places if place.resource == resource}


def find_credential_places(exchange: Exchange, vault: Vault, tracer: SecretTracer) -> Iterator[Place]:
    """Find where a response holds a known or traced credential that its request did not send."""
    request = exchange.request
    response = exchange.response
    raw = response.body.decode("latin-1") + "\n".join(value for _, value in response.headers)
    traced = {value for value, secret in tracer.find(raw) if secret.kind == "credential"}
    if not traced and not any(hit.tag.kind == "credential" for hit in vault.hits(raw)):
        return
    index = LeafIndex(View(response))
    for leaf, text in zip(index.leaves, index.texts, strict=True):
        is_credential = text in traced or _is_known_credential(vault, text)
        if is_credential and not _was_sent(request, text):
            yield Place(resource_of_route(request.target), format_address(leaf.path, general=True))


def _is_known_credential(vault: Vault, text: str) -> bool:
    """Whether the whole text is a credential, and not an escaped or hashed spelling of one."""
    for hit in vault.hits(text):
        is_whole = hit.end - hit.start == len(text)
        if is_whole and hit.new == hit.tag.surrogate and hit.tag.kind == "credential":
            return True
    return False


def _was_sent(request: Request, text: str) -> bool:
    return text in request.target or text.encode(errors="replace") in request.body

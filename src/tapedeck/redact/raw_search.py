"""Search the unparsed text of a message for the secrets that are known so far."""

from collections.abc import Iterable
from itertools import chain

from tapedeck.model.exchange import Message, Request
from tapedeck.redact.secret_traces import SecretTracer
from tapedeck.redact.vault import Vault

_MOST_REMEMBERED, _LONGEST_REMEMBERED = 2000, 4096


def raw_texts(message: Message) -> list[str]:
    """The headers, the target and the body. A body is given again where UTF-8 or escaped slashes read differently."""
    texts = ["\n".join(chain.from_iterable(message.headers))]
    if isinstance(message, Request):
        texts.append(message.target)
    if body := message.body:
        for text in [body.decode()] if body.isascii() else [body.decode("latin-1"), body.decode(errors="replace")]:
            texts += [text, text.replace("\\/", "/")] if "\\/" in text else [text]
    return texts


class RawSearch:
    """A text that held no secret is not searched again until another secret is known."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._clean: set[str] = set()
        self._searched_with: tuple[int, SecretTracer] | None = None

    def finds_secret(self, texts: Iterable[str], tracer: SecretTracer) -> bool:
        if self._searched_with != (self._vault.additions, tracer) or len(self._clean) > _MOST_REMEMBERED:
            self._clean, self._searched_with = set(), (self._vault.additions, tracer)
        if new := [text for text in texts if text not in self._clean]:
            if self._vault.hits(joined := "\n".join(new)) or tracer.finds_any(joined):
                return True
            if len(joined) <= _LONGEST_REMEMBERED:
                self._clean.update(new)
        return False

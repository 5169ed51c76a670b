"""Names that survive a new recording: for cases, and for the secrets that replay may be given."""

import hashlib
import re
from collections import Counter

from tapedeck.content.address import parse
from tapedeck.content.resources import labels_of
from tapedeck.content.view import View
from tapedeck.content.words import words
from tapedeck.model.exchange import Request, Sanitized, Surrogate
from tapedeck.model.suite import Secret

_BEARER = "header.authorization(auth).token"


class CaseIds:
    """An id comes from the route, the request's shape, the status, and how many such cases came before."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._taken: set[str] = set()

    def next(self, route: str, request: Request, status: int) -> str:
        tree = View(request).tree
        fields = sorted(body) if isinstance(body := tree.get("$"), dict) else []
        shape = repr((route, sorted(tree.get("query", ())), fields, status))
        self._counts[shape] += 1
        digest = hashlib.sha256(f"{shape} {self._counts[shape]}".encode()).hexdigest()
        method, *rest = re.findall(r"[a-z0-9]+", route.replace("{id}", "").lower()) or ["case"]
        stem = "-".join([method, *rest[-3:]])[:48]
        case_id = next(name for size in range(4, 64) if (name := f"{stem}-{digest[:size]}") not in self._taken)
        self._taken.add(case_id)
        return case_id


class SecretNames:
    """Collects the surrogates that requests carry and that no response gave."""

    def __init__(self) -> None:
        self.secrets: dict[str, Secret] = {}
        self.bearers: dict[str, str] = {}
        """The client that first sent each bearer token."""
        self._counts: Counter[str] = Counter()

    def carried(self, exchange: Sanitized, linked: set[str], shown: set[str]) -> tuple[str, ...]:
        """The names of the secrets in a request. `shown` has the surrogates that responses held before any request."""
        names = []
        for each in exchange.surrogates:
            made = each.text in linked or (each.text in shown and each.kind == "personal")
            if each.name or (each.side == "request" and not made):
                secret = self.secrets.get(each.text) or self._new(each, exchange.request)
                if each.side == "request" and each.address == _BEARER:
                    self.bearers.setdefault(each.text, exchange.client)
                names += [secret.name] * (each.side == "request" and bool(secret.name))
        return tuple(dict.fromkeys(names))

    def _new(self, surrogate: Surrogate, request: Request) -> Secret:
        name = surrogate.name
        if not name and surrogate.kind == "credential":
            stem = _stem(surrogate, request)
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self.secrets[surrogate.text] = Secret(surrogate.text, surrogate.kind, name, required=bool(surrogate.name))
        return self.secrets[surrogate.text]


def _stem(surrogate: Surrogate, request: Request) -> str:
    path = parse(surrogate.address) if surrogate.address else ()
    label = next((leaf.label for leaf in View(request).leaves if leaf.path == path), "".join(labels_of(path)[-1:]))
    return "_".join(word for word in words(label) if word != "x").upper() or "VALUE"

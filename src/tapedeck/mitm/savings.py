"""Two things that mitmproxy does for each exchange for the sake of other people's addons, and a recorder can spare.

It gives each hook a task, a wait for a lock and a turn of the event loop, in case an addon wants to wait. And it checks
the type of each field of each message, in case an addon made it.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mitmproxy import connection, http
from mitmproxy.addonmanager import safecall
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.layers.http._hooks import (
    HttpRequestHeadersHook,
    HttpRequestHook,
    HttpResponseHeadersHook,
    HttpResponseHook,
)

_HOOKS = (HttpRequestHeadersHook, HttpRequestHook, HttpResponseHeadersHook, HttpResponseHook)
_check_types = vars(http.MessageData).get("__post_init__")  # there is none under `python -O`

type _Handlers = dict[type, list[Callable[[http.HTTPFlow], None]]]


@contextmanager
def without_type_checks() -> Iterator[None]:
    """Only for the length of the block, since the reader of flow files needs them."""
    data: Any = http.MessageData
    data.__post_init__ = lambda _: None
    try:
        yield
    finally:
        data.__post_init__ = _check_types


class InlineHooks:
    """An addon that calls the HTTP hooks of these addons on the spot, from between a connection and its layers."""

    def __init__(self, server: Proxyserver, addons: Sequence[object]) -> None:
        self._server = server
        self._handlers: _Handlers = {
            hook: [getattr(addon, hook.name) for addon in addons if hasattr(addon, hook.name)] for hook in _HOOKS
        }

    def client_connected(self, client: connection.Client) -> None:
        handler: Any = self._server.connections[client.id]
        handler.layer = _Inline(handler.layer, self._handlers)


class _Inline:
    def __init__(self, top: layer.Layer, handlers: _Handlers) -> None:
        self._top, self._handlers = top, handlers

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        waiting = deque([event])
        while waiting:
            for command in self._top.handle_event(waiting.popleft()):
                if isinstance(command, _HOOKS):
                    for handle in self._handlers[type(command)]:
                        with safecall():  # a fault in an addon is logged, and the client still gets its answer
                            handle(command.flow)
                    waiting.append(events.HookCompleted(command))
                else:
                    yield command

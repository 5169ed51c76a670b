"""Spare the recorder two things that mitmproxy does for the sake of other people's addons.

It gives each hook a task, a wait for a lock and a round of all addons, in case one of them wants to wait. And it checks
the type of each field of each message, in case an addon made it. With them, recording misses its goal for speed.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mitmproxy import connection, http
from mitmproxy.addonmanager import safecall
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.layers.http import _hooks

_HOOKS = (
    _hooks.HttpRequestHeadersHook,
    _hooks.HttpRequestHook,
    _hooks.HttpResponseHeadersHook,
    _hooks.HttpResponseHook,
)
_check_types = vars(http.MessageData).get("__post_init__")  # there is none under `python -O`

type _Handlers = dict[type, list[Callable[[http.HTTPFlow], None]]]


@contextmanager
def without_type_checks() -> Iterator[None]:
    """Turn off mitmproxy's type checks of message fields, only during the block: reading a flow file needs them."""
    data: Any = http.MessageData
    data.__post_init__ = lambda _: None
    try:
        yield
    finally:
        data.__post_init__ = _check_types


class InlineHooks:
    """An addon that wraps the top layer of each connection, and there calls the HTTP hooks of the other addons."""

    def __init__(self, server: Proxyserver, addons: Sequence[object]) -> None:
        self._server = server
        self._handlers: _Handlers = {}
        for hook in _HOOKS:
            self._handlers[hook] = [getattr(addon, hook.name) for addon in addons if hasattr(addon, hook.name)]

    def client_connected(self, client: connection.Client) -> None:
        handler: Any = self._server.connections[client.id]
        handler.layer = _HookCallingLayer(handler.layer, self._handlers)


class _HookCallingLayer:
    def __init__(self, top: layer.Layer, handlers: _Handlers) -> None:
        self._top = top
        self._handlers = handlers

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

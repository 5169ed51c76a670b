"""Add and remove the path under which a service is mounted, so that cases and goldens hold for any mount."""

import re
from functools import lru_cache, partial

from msgspec.structs import replace

from tapedeck.content.view import replace_in_texts
from tapedeck.model.exchange import Exchange, Message, Request


def with_prefix(request: Request, origin: str, prefix: str) -> Request:
    """Put the prefix before the request's path, and into each URL of the service in its headers and body."""
    if not prefix or not request.target.startswith("/"):
        return request
    url = re.compile(f"{re.escape(origin)}(?=/)(?!{re.escape(prefix)}/)")
    add_prefix = partial(url.sub, lambda _: origin + prefix)
    rewritten = replace_in_texts(request, add_prefix)
    return replace(rewritten, target=prefix + request.target)


def exchange_without_prefix(exchange: Exchange, prefix: str) -> Exchange:
    """Remove the prefix from the request and the response."""
    request = without_prefix(exchange.request, exchange.origin, prefix)
    response = without_prefix(exchange.response, exchange.origin, prefix)
    return replace(exchange, request=request, response=response)


def without_prefix[M: Message](message: M, origin: str, prefix: str) -> M:
    """Remove the prefix from each path in the message, whether the path follows the origin or stands alone."""
    if not prefix:
        return message
    remove_prefix = partial(_mounted_path(origin, prefix).sub, _unmounted_start)
    message = replace_in_texts(message, remove_prefix)
    if isinstance(message, Request) and is_below(message.target, prefix):
        return replace(message, target="/" + message.target.removeprefix(prefix).removeprefix("/"))
    return message


def is_below(target: str, prefix: str) -> bool:
    """Whether the target's path is the prefix or lies under it."""
    path, _, _ = target.partition("?")
    return f"{path}/".startswith(f"{prefix}/")


def _unmounted_start(mounted: re.Match[str]) -> str:
    origin, slash = mounted.groups()
    return origin + (slash or "/")


@lru_cache(maxsize=4)
def _mounted_path(origin: str, prefix: str) -> re.Pattern[str]:
    """A pattern for the prefix at the start of a path. Its groups are the origin and the next slash, if any.

    It also matches escaped slashes, since some JSON writers write them.
    """
    host = re.escape(origin).replace("/", r"\\?/")
    path = re.escape(prefix).replace("/", r"\\?/")
    return re.compile(rf"""({host}|^|(?<=["'=(<> ])){path}(?:(\\?/)|(?=$|["';?#<>)]))""")

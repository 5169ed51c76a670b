"""Fit a dependency's redirects and cookies to the URL by which the service knows it, such as a port of tapedeck's."""

from urllib.parse import SplitResult, urlsplit

from msgspec.structs import replace

from tapedeck.content.cookies import cookie_attribute, for_plain_http, is_in_cookie_domain, without_attributes
from tapedeck.model.exchange import Response


def for_stand_in(answer: Response, real_url: str, stand_in_url: str) -> Response:
    """Rewrite `Location` and `Set-Cookie` for a service that knows the dependency as `stand_in_url`.

    If a port stands for `https://pay.test/v1`, a redirect to `/v1/new` becomes one to `/new`.
    """
    if real_url == stand_in_url:
        return answer
    real = urlsplit(real_url)
    stand_in = urlsplit(stand_in_url)
    headers = []
    for name, value in answer.headers:
        if name.lower() == "location":
            value = _moved_path(value, real, stand_in)
        elif name.lower() == "set-cookie":
            value = _moved_cookie(value, real, stand_in)
        headers.append((name, value))
    return replace(answer, headers=tuple(headers))


def _moved_path(path: str, real: SplitResult, stand_in: SplitResult) -> str:
    """A path that is not below the real URL's stays as it is."""
    rest = path.removeprefix(real.path.rstrip("/"))
    if not path.startswith("/") or rest == path or rest[:1] not in ("", "/", "?"):
        return path
    moved = stand_in.path.rstrip("/") + rest
    return moved if moved.startswith("/") else f"/{moved}"


def _moved_cookie(line: str, real: SplitResult, stand_in: SplitResult) -> str:
    path = cookie_attribute(line, "path")
    moved = _moved_path(path, real, stand_in)
    if moved != path:
        line = without_attributes(line, {"path"}) + f"; Path={moved}"
    if not is_in_cookie_domain(stand_in.hostname or "", line):
        line = without_attributes(line, {"domain"})
    if real.scheme == "https" and stand_in.scheme == "http":
        return for_plain_http(line)
    return line

"""Replace one server's address with another's in bytes, in the spelling in which it is found."""

import re
from collections.abc import Callable
from urllib.parse import unquote_to_bytes, urlsplit

_COLON = rb":|%3A|%253A"
_SLASHES = rb"://|:\\/\\/|%3A%2F%2F|%253A%252F%252F"
_NO_NAME_BEFORE = rb"(?:(?<![\w.-])|(?<=%[0-9A-F]{2})|(?<=\\[nrt]))"
_NO_NAME_AFTER = rb"(?![\w-]|\.\w|(?:%s)\d)" % _COLON
_PATH = re.compile(rb"(?:[\w./~@+-]|\\/|%(?:25)?(?!3F|23|26|22|253F)[0-9A-F]{2}){0,500}", re.IGNORECASE)


class AddressSwap:
    """Finds the address of the origin `old`, as the start of a URL or as `host:port`, and writes that of `new`."""

    def __init__(self, old: str, new: str) -> None:
        source = urlsplit(old.encode())
        self._new = urlsplit(new.encode())
        self._host, _, self._port = source.netloc.rpartition(b":")
        address = re.escape(source.netloc).replace(b":", b"(?:%s)" % _COLON)
        scheme = rb"(?:%s(?P<slashes>%s))" % (source.scheme, _SLASHES)
        if source.port:  # a host with no port could be any word, or part of an e-mail address
            scheme += b"?"
        self._pattern = re.compile(_NO_NAME_BEFORE + scheme + address + _NO_NAME_AFTER, re.IGNORECASE)

    def apply(self, data: bytes, is_wanted: Callable[[re.Match[bytes]], bool] = lambda _: True) -> bytes:
        """Replace the address wherever `is_wanted` says so."""
        if self._port not in data or self._host not in data:  # much quicker than the pattern
            return data
        return self._pattern.sub(lambda found: self._spell(found) if is_wanted(found) else found[0], data)

    def _spell(self, found: re.Match[bytes]) -> bytes:
        colon = re.search(_COLON, found[0], re.IGNORECASE)
        assert colon
        address = self._new.netloc.replace(b":", colon[0])
        return self._new.scheme + found["slashes"] + address if found["slashes"] else address


def path_after(address: re.Match[bytes]) -> bytes:
    """The path that follows an address, in one spelling."""
    path = _PATH.match(address.string, address.end())
    assert path  # it may be empty
    return unquote_to_bytes(unquote_to_bytes(path[0])).replace(b"\\/", b"/")

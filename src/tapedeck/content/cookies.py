"""Join the cookies that an HTTP/2 client split, since HTTP/1.1 allows one `Cookie` header (RFC 9113, 8.2.3)."""

from tapedeck.model.exchange import Headers


def join_cookies(headers: Headers) -> Headers:
    places = [at for at, (name, _) in enumerate(headers) if name.lower() == "cookie"]
    if len(places) < 2:
        return headers
    joined = headers[places[0]][0], "; ".join(filter(None, (headers[at][1].strip(" \t") for at in places)))
    others = [header for header in headers if header[0].lower() != "cookie"]
    return (*others[: places[0]], joined, *others[places[0] :])

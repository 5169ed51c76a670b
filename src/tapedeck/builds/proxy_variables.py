"""The environment variables that send a program's HTTP through a proxy."""

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")


def proxy_variables(url: str, no_proxy: str = "") -> dict[str, str]:
    return dict.fromkeys(_PROXY_VARIABLES, url) | {
        "no_proxy": no_proxy,
        "NO_PROXY": no_proxy,
        "NODE_USE_ENV_PROXY": "1",
    }

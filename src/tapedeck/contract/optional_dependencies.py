"""Check that an optional library is installed."""

from importlib.util import find_spec

from tapedeck.errors import UsageError


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise UsageError(
            f'this command needs the "{extra}" extra', f"install it with: pip install 'tapedeck-http[{extra}]'"
        )

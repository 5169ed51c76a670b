"""Record HTTP traffic, reduce it to golden cases, and replay them on a refactored service.

`__init__.pyi` lists the whole public API, and `docs/reference.md` describes it.
Each name is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

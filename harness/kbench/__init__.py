"""Is a GPU kernel right, how fast is it, and did this commit change that?

The names here and in `kbench.plugins` are the public API. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from kbench.errors import InputError, KbenchError, MachineError

if TYPE_CHECKING:
    from kbench.api import compare, run
    from kbench.store.reader import load

__version__ = "0.1.0"

__all__ = ["InputError", "KbenchError", "MachineError", "compare", "load", "run"]


def __getattr__(name: str) -> Any:
    """Import the public functions on first use, so that the command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'kbench' has no attribute {name!r}")
    home = "kbench.store.reader" if name == "load" else "kbench.api"
    return getattr(importlib.import_module(home), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""Is a GPU kernel right, how fast is it, and did this commit change that?

The names here and in `kbench.plugins` are the public API. Every other module is private.
"""

import importlib
import random
from typing import TYPE_CHECKING, Any

from kbench.errors import InputError, KbenchError, MachineError

if TYPE_CHECKING:
    from kbench.api import check, compare, run
    from kbench.inprocess import assert_correct, bench
    from kbench.store.reader import load

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "KbenchError",
    "MachineError",
    "assert_correct",
    "bench",
    "check",
    "compare",
    "load",
    "run",
]

_HOMES = {"load": "store.reader", "bench": "inprocess", "assert_correct": "inprocess"}


def __getattr__(name: str) -> Any:
    """Import the public functions on first use, so that the command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'kbench' has no attribute {name!r}")
    state = random.getstate()  # Importing rich draws from the caller's generator.
    home = importlib.import_module(f"kbench.{_HOMES.get(name, 'api')}")
    random.setstate(state)
    return getattr(home, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

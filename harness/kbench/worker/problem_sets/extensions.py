"""A build folder for each solution, since generated solutions give their extensions one name."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from kbench.installation import cache_folder

_VARIABLE = "TORCH_EXTENSIONS_DIR"


@contextlib.contextmanager
def own_build_folder(solution: Path) -> Iterator[None]:
    """The folder stays in use afterwards, for a solution that builds on its first call."""
    folder = _parent() / hashlib.sha256(solution.read_bytes()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    os.environ[_VARIABLE] = str(folder)
    with (folder / "kbench.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A process that has loaded the solution may be building it, so it holds this to its end.
        in_use = os.open(folder / "kbench.users", os.O_RDWR | os.O_CREAT, 0o666)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A killed build leaves torch's own lock behind, and the next would wait for ever.
            for stale in folder.glob("*/lock"):
                stale.unlink()
        fcntl.flock(in_use, fcntl.LOCK_SH)
        yield


@cache
def _parent() -> Path:
    return Path(os.environ.get(_VARIABLE) or cache_folder()) / "torch_extensions"

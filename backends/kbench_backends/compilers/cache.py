"""Keeps the slow tools' answers on disk, under a digest of everything that they depend on."""

import contextlib
import gzip
import hashlib
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

from kbench.installation import cache_folder


def cached(key: object, compute: Callable[[], str]) -> str:
    """Compute a text once. A damaged entry or unwritable folder costs time; no error is kept."""
    path = cache_folder() / "compile" / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.gz"
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if text := gzip.decompress(path.read_bytes()).decode():
            return text
    text = compute()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(gzip.compress(text.encode(), compresslevel=1))
        Path(file.name).replace(path)
    return text


def stamp(program: str) -> tuple[str, int, int]:
    """Return a key that changes when the program is replaced."""
    status = Path(program).stat()
    return program, status.st_size, status.st_mtime_ns

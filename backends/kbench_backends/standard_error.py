"""Catching what a native library writes to standard error, which `sys.stderr` never sees."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def diverting_stderr(receive: Callable[[bytes], object]) -> Iterator[None]:
    """`receive` gets all that was written within this, once standard error is itself again."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as file:
        original = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            file.seek(0)
            receive(file.read())

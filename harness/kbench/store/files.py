"""Writing a file so that it is either whole or absent."""

import contextlib
import errno
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbench.errors import InputError, KbenchError, MachineError

TEMPORARY = ".kbench-*.tmp"
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_atomic(path: Path, data: bytes, scratch: Path | None = None) -> None:
    """Replace `path`. Until it is whole, the file lies in `scratch`, on the same file system."""
    with _staged(scratch or path.parent, data) as staged:
        staged.replace(path)


def write_new(path: Path, data: bytes) -> None:
    """Create `path` atomically. Of several processes one wins, and the rest get FileExistsError."""
    with _staged(path.parent, data) as staged:
        try:
            os.link(staged, path)
        except FileExistsError:
            raise
        except OSError:  # The file system has no hard links.
            path.touch(exist_ok=False)
            staged.replace(path)


def probe(folder: Path) -> None:
    """Raise what writing a file there would."""
    with _staged(folder, bytes(4096)):
        pass


def write_output(path: Path, text: str) -> None:
    """Write the file that a user named with --out."""
    data = text.encode(errors="backslashreplace")
    with explained(path, InputError):
        if path.exists() and not path.is_file():  # It may be a pipe or /dev/stdout.
            path.write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path.resolve(), data)


@contextlib.contextmanager
def explained(path: Path, otherwise: type[KbenchError]) -> Iterator[None]:
    """Turn a failure to write into an error for the user. A full disk is the machine's fault."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        if error.errno in _FULL:
            raise MachineError(
                f"cannot write to {path}: the disk is full ({cause}). What was written is whole."
            ) from error
        raise otherwise(f"cannot write to {path}: {cause}") from error


@contextlib.contextmanager
def _staged(folder: Path, data: bytes) -> Iterator[Path]:
    staged = folder / TEMPORARY.replace("*", secrets.token_hex(8))
    try:
        with staged.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # Network file systems report a full disk only here.
        yield staged
    finally:
        with contextlib.suppress(OSError):
            staged.unlink()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not JSON ({error})") from None

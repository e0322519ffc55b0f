"""One run at a time on a device. The system frees the lock when its process dies."""

import contextlib
import fcntl
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from kbench.errors import MachineError
from kbench.model.environment import Environment

# TMPDIR will not do, because job schedulers make it private to each job.
_FOLDER = "/tmp"


@contextlib.contextmanager
def device_lock(environment: Environment) -> Iterator[None]:
    device = environment.device
    name = re.sub(r"[^\w-]", "_", device.uuid or f"{environment.backend}-{environment.index}")
    path = Path(os.environ.get("KBENCH_LOCK_DIR") or _FOLDER) / f"kbench-{name}.lock"
    descriptor = _open(path)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            text = os.pread(descriptor, 300, 0).decode(errors="replace")
            holder = "".join(filter(str.isprintable, text)) or "another kbench run"
            print(f"waiting for {device.product}, in use by {holder}", file=sys.stderr, flush=True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with contextlib.suppress(OSError):  # The text is only a courtesy to whoever waits.
            os.ftruncate(descriptor, 0)
            command = shlex.join(["kbench", *sys.argv[1:]])
            os.pwrite(descriptor, f"process {os.getpid()}: {command}".encode(errors="replace"), 0)
        yield
    finally:
        os.close(descriptor)


def _open(path: Path) -> int:
    """Every user must be able to open it, and Linux refuses O_CREAT on another's file in /tmp."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        os.fchmod(descriptor, 0o666)
    except OSError as error:
        raise MachineError(
            f"cannot lock the device with {path}: {error.strerror}; "
            "set KBENCH_LOCK_DIR to a folder that every user of the device can write to"
        ) from None
    return descriptor

"""The loop inside a worker: open one object or module, and call its functions for the parent."""

import contextlib
import faulthandler
import os
import pkgutil
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from kbench import heartbeat
from kbench.errors import KbenchError
from kbench.model.outcome import Failure


def serve(channel: int, log: int, shared_memory: int) -> None:
    _isolate(channel, log)
    heartbeat.attach(shared_memory)
    connection = Connection(channel)
    target: object = None
    while True:
        try:
            name, arguments = connection.recv()
        except EOFError:
            return
        reply: tuple[object, Exception | None]
        try:
            if target is None:
                found = pkgutil.resolve_name(name)
                target = found(*arguments) if callable(found) else found
                reply = (None, None)
            else:
                reply = (getattr(target, name)(*arguments), None)
        except (Failure, KbenchError) as error:
            reply = (None, error)
        except BaseException as error:
            summary = traceback.format_exception_only(error)[-1].strip()
            reply = (None, Failure("runtime_error", f"{summary}\n{traceback.format_exc()}"))
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
            sys.stderr.flush()
        connection.send(reply)


def _isolate(channel: int, log: int) -> None:
    os.set_inheritable(channel, False)
    # Results travel on the channel alone, so nothing that a kernel prints can pass for one.
    os.dup2(log, 1)
    os.dup2(log, 2)
    faulthandler.enable(all_threads=False)
    sys.dont_write_bytecode = True
    # If memory runs out, the system should kill this process and not the user's others.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))

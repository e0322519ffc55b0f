"""`kbench doctor --self-test`, over and over on sound backends: it must never fail one."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.commands import KBENCH
from benchmarks.figures import Figure, show
from benchmarks.load import bursty_load

_REPEATS = 10
_UNDECIDED = ("the machine is too busy", "no cache shows")


def _figures() -> Iterator[Figure]:
    for backend in ("cpu", "opencl"):
        for where, load in (("quiet", contextlib.nullcontext), ("beside a load", bursty_load)):
            passed, undecided, longest_s = 0, 0, 0.0
            with load():
                for _ in range(_REPEATS):
                    began = time.monotonic()
                    command = [*KBENCH, "doctor", "--self-test", "--backend", backend, "--json"]
                    done = subprocess.run(command, stdout=subprocess.PIPE)
                    longest_s = max(longest_s, time.monotonic() - began)
                    passed += done.returncode == 0
                    for name, check in json.loads(done.stdout)["checks"].items():
                        unsure = check["summary"].startswith(_UNDECIDED)
                        undecided += unsure
                        if unsure or check["status"] == "failed":
                            print(backend, name, check, file=sys.stderr)
            what = f"self-tests passed on `{backend}`, {where}"
            yield Figure(what, passed, f" of {_REPEATS}", at_least=_REPEATS)
            yield Figure("checks in them that could not tell", undecided, "")
            yield Figure("the longest of them", longest_s, " s", at_most=60)


if __name__ == "__main__":
    show(_figures())

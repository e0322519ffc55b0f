"""A device's ceilings, measured once for each environment."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Collection
from dataclasses import asdict, fields
from pathlib import Path

from kbench import __version__
from kbench.environment import Environment
from kbench.outcome import Ceilings
from kbench.runner.process import Spawner, machine_errors

_LIFE_S = 7 * 24 * 3600
_LIFE_IF_DISTURBED_S = 600  # a busy or throttled device shows ceilings that are too low


def ceilings(
    spawner: Spawner, environment: Environment, dtypes: Collection[str], *, refresh: bool = False
) -> Ceilings:
    """With the matrix rate of each of `dtypes` that the device has one for."""
    path = _path(environment)
    known, tried = (None, set[str]()) if refresh else _read(path)
    if known and tried >= set(dtypes):
        return known
    wanted = sorted({*tried, *dtypes})
    with machine_errors("measure the device's ceilings"), spawner.spawn() as worker:
        worker.create("kbench.runner.ceilings:Gauge", environment)
        result: tuple[Ceilings, bool] = worker.call("measure", wanted)
    measured, disturbed = result
    life_s = _LIFE_IF_DISTURBED_S if disturbed else _LIFE_S
    entry = {"expires": time.time() + life_s, "dtypes": wanted, "ceilings": asdict(measured)}
    with contextlib.suppress(OSError):  # without a cache the next run measures again
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(entry))
    return measured


def _path(environment: Environment) -> Path:
    measured = [field.name for field in fields(Ceilings)]
    key = hashlib.sha256(f"{__version__} {measured} {environment!r}".encode()).hexdigest()[:16]
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(folder, "kbench", f"ceilings-{key}.json")


def _read(path: Path) -> tuple[Ceilings | None, set[str]]:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        entry = json.loads(path.read_text())
        if time.time() < entry["expires"]:
            return Ceilings(**entry["ceilings"]), set(entry["dtypes"])
    return None, set()

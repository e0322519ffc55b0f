"""Finding and opening backends and languages. The parent asks these questions of a worker."""

import os
import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import EntryPoint
from typing import Any

import torch

from kbench import heartbeat
from kbench.engine.language import Language
from kbench.engine.timing.ceilings import CeilingMeter
from kbench.engine.timing.spans import measure_span_step
from kbench.errors import InputError, MachineError
from kbench.installation import BACKENDS, LANGUAGES, entry_points, languages
from kbench.model.environment import Environment
from kbench.model.outcome import Ceilings
from kbench.plugins import API_VERSION, Device, DeviceInfo, Unavailable
from kbench.tracing import CannotTrace


def choose(name: str | None, index: int) -> Environment:
    name, devices = _named(name) if name else _best()
    if not 0 <= index < len(devices):
        listed = "; ".join(f"{i}: {device.product}" for i, device in enumerate(devices))
        raise MachineError(f"backend {name} has no device {index}. It has {listed}")
    return Environment(
        backend=name,
        index=index,
        device=devices[index],
        operating_system=_operating_system(),
        python=platform.python_version(),
        torch=str(torch.__version__),
        image_digest=os.environ.get("KBENCH_IMAGE_DIGEST") or None,
    )


def choose_each(name: str | None, indices: Sequence[int]) -> list[Environment]:
    return [choose(name, index) for index in indices]


def located(environment: Environment) -> Environment:
    """The device's index as it is now, as a driver may number the cards anew when one is gone."""
    if (uuid := environment.device.uuid) is None:
        return environment
    present = [device.uuid for device in _named(environment.backend)[1]]
    if uuid not in present:
        raise MachineError(f"backend {environment.backend} no longer lists it")
    return replace(environment, index=present.index(uuid))


def try_device(environment: Environment) -> None:
    """Raise unless the device is still there, and does a little work."""
    device = open_device(located(environment))
    device.evict()
    device.record()
    device.synchronize()


def survey() -> dict[str, list[DeviceInfo] | str]:
    """Each backend's devices, or why it has none."""
    return {name: _devices(point) for name, point in sorted(entry_points(BACKENDS).items())}


def languages_of(backend: str) -> tuple[str, ...]:
    return _load(entry_points(BACKENDS)[backend]).languages


def language_state(environment: Environment, name: str) -> str:
    device = open_device(environment)
    try:
        kind = load_language(name)
        kind.require(device, environment.backend)
        untimed_because = kind(device).untimed_because
    except Unavailable as missing:
        return f"skipped: {missing}"
    return f"checked only: {untimed_because}" if untimed_because else "timed"


def compile_targets(asked: Sequence[str]) -> dict[str, Sequence[str]]:
    """What each language that has a compiler builds for."""
    found = {}
    for name in languages():
        try:
            found[name] = load_language(name).compile_targets(asked)
        except Unavailable:  # Its candidates get rows, which say what is wrong.
            found[name] = asked
    return {name: targets for name, targets in found.items() if targets}


def measure_ceilings(environment: Environment, dtypes: Sequence[str]) -> tuple[Ceilings, bool]:
    return CeilingMeter(open_device(environment)).measure(dtypes)


def span_step(environment: Environment, device: Device | None = None) -> float | None:
    """The step of `--timer kernels`, which also proves that the device has that timer."""
    try:
        return measure_span_step(device or open_device(environment))
    except CannotTrace as error:
        raise MachineError(
            f"--timer kernels does not work on the {environment.backend} backend: {error}"
        ) from None


def load_language(name: str) -> type[Language]:
    language: type[Language] = _import(entry_points(LANGUAGES)[name])
    return language


def open_device(environment: Environment, *, own_process: bool = True) -> Device:
    heartbeat.beat("opening the device")
    try:
        kind = _load(entry_points(BACKENDS)[environment.backend])
        device = kind(environment.index, environment.device)
        if own_process:
            device.claim_process()
        return device
    except Exception as error:
        raise MachineError(f"cannot open {environment.device.product}: {error}") from None


def _import(point: EntryPoint) -> Any:
    try:
        return point.load()
    except Exception as error:
        raise Unavailable(f"{point.value} does not import: {error}") from None


def _load(point: EntryPoint) -> type[Device]:
    backend: type[Device] = _import(point)
    if (version := getattr(backend, "api_version", None)) != API_VERSION:
        raise Unavailable(
            f"{point.value} declares api_version {version}; this kbench speaks {API_VERSION}"
        )
    return backend


def _devices(point: EntryPoint) -> list[DeviceInfo] | str:
    heartbeat.beat(f"looking for {point.name} devices")
    try:
        return _load(point).find() or "it found no device"
    except Unavailable as missing:
        return str(missing)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _named(name: str) -> tuple[str, list[DeviceInfo]]:
    points = entry_points(BACKENDS)
    if name not in points:
        raise InputError(f"no backend is called {name!r}; there are: {', '.join(sorted(points))}")
    devices = _devices(points[name])
    if isinstance(devices, str):
        raise MachineError(f"backend {name} is not available: {devices}")
    return name, devices


def _best() -> tuple[str, list[DeviceInfo]]:
    """Choose a backend. Any GPU comes before any CPU, whatever their backends' priorities."""
    fallback = None
    for name, point in _by_priority():
        devices = _devices(point)
        if not isinstance(devices, str):
            if not devices[0].is_cpu:
                return name, devices
            fallback = fallback or (name, devices)
    if fallback is None:
        raise MachineError("no backend is available; reinstall kbench, or see `kbench doctor`")
    return fallback


def _by_priority() -> list[tuple[str, EntryPoint]]:
    ranked = []
    for name, point in entry_points(BACKENDS).items():
        try:
            ranked.append((-_load(point).priority, name, point))
        except Unavailable:
            continue
    return [(name, point) for rank, name, point in sorted(ranked) if rank < 0]


def _operating_system() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except (OSError, KeyError):
        return platform.system()

"""Finding and opening backends. This runs in a worker, since it imports them."""

import os
import platform
from importlib.metadata import EntryPoint

import torch

from kbench.environment import Environment
from kbench.errors import InputError, MachineError
from kbench.plugins import API_VERSION, Device, DeviceInfo, Unavailable
from kbench.runner import installed, pulse
from kbench.runner.language import open_language


class Finder:
    def choose(self, name: str | None, index: int) -> Environment:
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

    def survey(self) -> dict[str, list[DeviceInfo] | str]:
        """Each backend's devices, or why it has none."""
        return {name: _devices(point) for name, point in sorted(_points().items())}

    def languages(self, backend: str) -> tuple[str, ...]:
        return _load(_points()[backend]).languages

    def language_state(self, environment: Environment, name: str) -> str:
        device = open_device(environment)
        try:
            require_language(device, environment.backend, name)
            untimed_because = open_language(name, device).untimed_because
        except Unavailable as missing:
            return f"skipped: {missing}"
        return f"checked only: {untimed_because}" if untimed_because else "timed"


def require_language(device: Device, backend: str, language: str) -> None:
    if language in device.languages:
        return
    if language == "cupy" and device.info.is_cpu:
        raise Unavailable("CuPy needs a CUDA or ROCm GPU; `kbench compile` builds without one")
    hint = "; use --backend opencl" if language == "opencl" else ""
    raise Unavailable(f"the {backend} backend does not run {language} kernels{hint}")


def open_device(environment: Environment) -> Device:
    pulse.beat("opening the device")
    try:
        return _load(_points()[environment.backend])(environment.index, environment.device)
    except Exception as error:
        raise MachineError(f"cannot open {environment.device.product}: {error}") from None


def _points() -> dict[str, EntryPoint]:
    return {point.name: point for point in installed.group(installed.BACKENDS)}


def _load(point: EntryPoint) -> type[Device]:
    try:
        backend: type[Device] = point.load()
    except Exception as error:
        raise Unavailable(f"{point.value} does not import: {error}") from None
    if (version := getattr(backend, "api_version", None)) != API_VERSION:
        raise Unavailable(
            f"{point.value} declares api_version {version}; this kbench speaks {API_VERSION}"
        )
    return backend


def _devices(point: EntryPoint) -> list[DeviceInfo] | str:
    pulse.beat(f"looking for {point.name} devices")
    try:
        return _load(point).find() or "it found no device"
    except Unavailable as missing:
        return str(missing)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _named(name: str) -> tuple[str, list[DeviceInfo]]:
    points = _points()
    if name not in points:
        raise InputError(f"no backend is called {name!r}; there are: {', '.join(sorted(points))}")
    devices = _devices(points[name])
    if isinstance(devices, str):
        raise MachineError(f"backend {name} is not available: {devices}")
    return name, devices


def _best() -> tuple[str, list[DeviceInfo]]:
    """Any GPU comes before any CPU, whatever their backends' priorities."""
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
    for name, point in _points().items():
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

"""Builds the modules that stand in for CuPy, describing a target's device."""

import functools
import importlib.machinery
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kbench_backends.compilers import fake_arrays
from kbench_backends.compilers.problems import BuildFailed, CannotReport
from kbench_backends.compilers.targets import Target
from kbench_backends.patching import Inert

_GENERATORS = ("ElementwiseKernel", "ReductionKernel")


class NeedsDevice(CannotReport, AttributeError):
    """A part of CuPy that has no stand-in. As an AttributeError, it lets `hasattr` work."""


class _NoSuchModule(CannotReport, ImportError):
    pass


class RefusingFinder:
    """Explains an import of a part of CuPy that has no stand-in."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name.startswith(("cupy.", "cupyx.")):
            raise _NoSuchModule(_needs_device(name))


def _needs_device(name: str) -> str:
    return f"{name} needs a real device; `kbench run` on one stores the report"


def modules(target: Target, raw_kernel: type, raw_module: type) -> dict[str, ModuleType]:
    """Return the stand-in modules, by the names that they take in `sys.modules`."""
    device = _device_class(target)
    fake_arrays.Array.device = device()
    stream = type("Stream", (Inert,), {"null": Inert(), "from_external": Inert})
    streams = {"Stream": stream, "ExternalStream": stream, "get_current_stream": stream}
    contents: dict[str, dict[str, Any]] = {
        "cupy": {
            **fake_arrays.functions(),
            **{name: _refusing(f"cupy.{name}") for name in _GENERATORS},
            "__version__": "14.0.0",
            "RawKernel": raw_kernel,
            "RawModule": raw_module,
            "fuse": _decorator("cupy.fuse"),
            "memoize": lambda for_each_device=False: functools.cache,
            "is_available": lambda: True,
            "get_default_memory_pool": Inert,
        },
        "cupy.cuda": {**streams, "Device": device, "Event": Inert, "is_available": lambda: True},
        "cupy.cuda.device": {"Device": device, "get_device_id": lambda: 0},
        "cupy.cuda.stream": streams,
        "cupy.cuda.compiler": {"CompileException": BuildFailed},
        "cupy.cuda.runtime": _runtime(target),
        "cupyx": {},
        "cupyx.jit": {"rawkernel": _decorator("cupyx.jit")},
    }
    made = {name: _module(name, content) for name, content in contents.items()}
    vars(made["cupy"])["get_array_module"] = lambda *_: made["cupy"]
    for name, module in made.items():
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(made[parent], child, module)
    return made


def _module(name: str, content: dict[str, Any]) -> ModuleType:
    def lookup(attribute: str) -> Any:
        if name == "cupy" and not attribute.startswith("_") and hasattr(np, attribute):
            value = getattr(np, attribute)
            is_function = callable(value) and not isinstance(value, type | np.ufunc)
            return fake_arrays.from_numpy(value) if is_function else value
        raise NeedsDevice(_needs_device(f"{name}.{attribute}"))

    module = ModuleType(name)
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    vars(module).update(content, __getattr__=lookup, __path__=[], __spec__=spec)
    return module


def _refusing(name: str) -> Callable[..., Callable[..., None]]:
    """Make a kernel type that fails only at launch, since other functions may not use it."""

    def launch(*_: object, **__: object) -> None:
        raise CannotReport(
            f"{name} has no report, because CuPy writes its source at launch. "
            "RawKernel and RawModule have one"
        )

    return lambda *_, **__: type(name, (), {"__call__": launch, "__getitem__": launch})()


def _decorator(name: str) -> Callable[..., Any]:
    define = _refusing(name)
    return lambda *args, **_: define() if args and callable(args[0]) else define


def _limits(target: Target) -> dict[str, int]:
    """Return the target's limits, named as in `cupy.cuda.Device.attributes`."""
    return {
        "ComputeCapabilityMajor": target.capability[0],
        "ComputeCapabilityMinor": target.capability[1],
        "L2CacheSize": target.l2_bytes,
        "MaxBlockDimX": target.threads_per_block,
        "MaxBlockDimY": target.threads_per_block,
        "MaxBlockDimZ": 1024 if target.is_amd else 64,
        "MaxGridDimX": 2**31 - 1,
        "MaxGridDimY": 65535,
        "MaxGridDimZ": 65535,
        "MaxRegistersPerBlock": target.registers_per_block,
        "MaxSharedMemoryPerBlock": target.default_shared_bytes,
        "MaxSharedMemoryPerBlockOptin": target.shared_bytes,
        "MaxSharedMemoryPerMultiprocessor": target.shared_bytes_per_processor,
        "MaxThreadsPerBlock": target.threads_per_block,
        "MaxThreadsPerMultiProcessor": target.threads_per_processor,
        "MultiProcessorCount": target.processors,
        "WarpSize": target.warp_size,
    }


def _device_class(target: Target) -> type:
    facts = {
        "id": 0,
        "attributes": _limits(target),
        "compute_capability": "{}{}".format(*target.capability),
        "mem_info": (target.memory_bytes, target.memory_bytes),
        "__int__": lambda _: 0,
    }
    return type("Device", (Inert,), facts)


def _runtime(target: Target) -> dict[str, Any]:
    properties = {
        "name": target.product.encode(),
        "major": target.capability[0],
        "minor": target.capability[1],
        "l2CacheSize": target.l2_bytes,
        "maxGridSize": (2**31 - 1, 65535, 65535),
        "maxThreadsPerBlock": target.threads_per_block,
        "maxThreadsPerMultiProcessor": target.threads_per_processor,
        "multiProcessorCount": target.processors,
        "regsPerBlock": target.registers_per_block,
        "sharedMemPerBlock": target.default_shared_bytes,
        "sharedMemPerBlockOptin": target.shared_bytes,
        "sharedMemPerMultiprocessor": target.shared_bytes_per_processor,
        "totalGlobalMem": target.memory_bytes,
        "warpSize": target.warp_size,
        **({"gcnArchName": target.name.encode()} if target.is_amd else {}),
    }
    return {
        "is_hip": target.is_amd,
        "getDevice": lambda: 0,
        "getDeviceCount": lambda: 1,
        "getDeviceProperties": lambda device: dict(properties),
        "memGetInfo": lambda: (target.memory_bytes, target.memory_bytes),
        **dict.fromkeys(("setDevice", "deviceSynchronize", "streamSynchronize"), Inert),
        **dict.fromkeys(("memset", "memsetAsync"), Inert),
    }

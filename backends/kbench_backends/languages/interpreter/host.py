"""Shows a launcher an H100 whose memory is the host's. Torch and kbench still see the CPU."""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any

import torch
import triton
from torch.overrides import TorchFunctionMode
from triton.backends.amd.compiler import HIPOptions
from triton.backends.nvidia.compiler import CUDAOptions
from triton.backends.nvidia.driver import CudaDriver
from triton.runtime import JITFunction, driver

from kbench_backends.compilers import fake_torch
from kbench_backends.compilers.targets import TARGETS
from kbench_backends.compilers.triton_session import stand_in_driver
from kbench_backends.languages.interpreter.gaps import gap
from kbench_backends.languages.interpreter.launch import InterpretedKernel
from kbench_backends.patching import Inert, replacing

_TARGET = TARGETS["sm_90"]
_AMD_OPTIONS = HIPOptions.__dataclass_fields__.keys() - CUDAOptions.__dataclass_fields__.keys()
_CLAIMS = {"device": fake_torch.DEVICE, "is_cuda": True, "is_cpu": False, "get_device": 0}
_NO_GPU = re.compile(
    r"Torch not compiled with CUDA|No (CUDA|HIP) GPUs are|Found no NVIDIA driver"
    r"|Cannot get CUDA generator|not linked with support for cuda|Could not find `libcu"
    r"|Cannot access accelerator|'torch._C' has no attribute '_cuda_"
)


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    """Within this, Triton's launches are interpreted."""
    gpu, mode = stand_in_driver(_TARGET), _OnHost()
    backward = torch.autograd._engine_run_backward  # type: ignore[attr-defined]
    with (
        replacing(driver, _active=gpu, _default=gpu),
        replacing(triton.compiler, compile=InterpretedKernel),
        replacing(JITFunction, run=_with_portable_options(JITFunction.run)),
        replacing(torch.autograd, _engine_run_backward=functools.partial(mode.run, backward)),
        contextlib.ExitStack() as modules,
        mode,
    ):
        for module, answering in _answering_classes().items():
            modules.callback(setattr, module, "__class__", type(module))
            module.__class__ = answering
        try:
            yield
        except Exception as error:
            asked = error.name if isinstance(error, AttributeError) and error.obj is gpu else None
            if _NO_GPU.search(str(error)) or hasattr(CudaDriver, str(asked)):
                first = str(error).partition(". ")[0]
                raise gap(f"a call that the launcher makes to the GPU ({first})") from None
            raise


@functools.cache
def _answering_classes() -> dict[ModuleType, type[ModuleType]]:
    """The answers are those of `kbench compile`, so that a launcher takes the same path in both."""
    real = {module: dict(vars(module)) for module in (torch.cuda, torch.version)}
    with contextlib.ExitStack() as patches:
        fake_torch.install(patches, _TARGET, lambda _: None)
        answers = {
            module: {name: new for name, new in vars(module).items() if new is not old.get(name)}
            for module, old in real.items()
        }
    answers[torch.cuda]["nvtx"] = Inert()
    answers[torch] = {"set_default_device": Inert}
    return {module: _answering(type(module), own) for module, own in answers.items()}


def _answering(base: type[ModuleType], answers: Mapping[str, Any]) -> type[ModuleType]:
    """Torch remembers what it learns of a GPU, which would reach the reference. So it gets none."""

    def attribute(module: ModuleType, name: str) -> Any:
        if name in answers and _is_launcher(sys._getframe(1)):
            return answers[name]
        return base.__getattribute__(module, name)

    return type(base.__name__, (base,), {"__getattribute__": attribute})


def _is_launcher(frame: FrameType) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package not in ("torch", "kbench", "kbench_backends")


def _with_portable_options(run: Callable[..., Any]) -> Callable[..., Any]:
    def run_portably(function: JITFunction, *args: Any, **kwargs: Any) -> Any:
        unknown = _AMD_OPTIONS - set(function.arg_names)
        known = {name: value for name, value in kwargs.items() if name not in unknown}
        # The interpreter fuses nothing, and Triton warns where that is left open.
        return run(function, *args, **{"enable_fp_fusion": False, **known})

    return run_portably


class _OnHost(TorchFunctionMode):
    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Torch leaves a mode on its way into a custom op's body or a backward pass."""
        with self:
            return function(*args, **kwargs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            name = getattr(func.__self__, "__name__", "")
        if name in _CLAIMS and func is not torch.device and _is_launcher(sys._getframe(1)):
            return _CLAIMS[name]
        if body := fake_torch.custom_op_body(func):
            return self.run(body, *args, **kwargs)
        if name in ("cuda", "pin_memory", "record_stream"):
            return args[0]
        if name == "cpu" and _is_launcher(sys._getframe(1)):
            return args[0].clone()
        if name == "to":
            args = [args[0], *map(_on_host, args[1:2]), *args[2:]]
        if "device" in kwargs:
            kwargs["device"] = _on_host(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return func(*args, **kwargs)


def _on_host(device: object) -> object:
    named = isinstance(device, str | torch.device) and str(device).startswith("cuda")
    return "cpu" if named or type(device) is int else device

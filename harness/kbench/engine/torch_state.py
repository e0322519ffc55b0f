"""Torch's global switches. Each implementation keeps its own, so none can affect another."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import backends

_Switch = tuple[Callable[[], Any], Callable[[Any], Any]]


def _attribute(owner: object, name: str) -> _Switch:
    return partial(getattr, owner, name), partial(setattr, owner, name)


def _set_default_device(device: torch.device) -> None:
    torch.set_default_device(None if device.type == "cpu" else device)


# The older TF32 switches come before `fp32_precision`, since setting them sets that too.
_SWITCHES: dict[str, _Switch] = {
    "matmul_precision": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    "cudnn_tf32": _attribute(backends.cudnn, "allow_tf32"),
    "fp32": _attribute(backends, "fp32_precision"),
    "gpu_fp32": _attribute(backends.cudnn, "fp32_precision"),  # Matmul inherits from it too.
    "matmul_fp32": _attribute(backends.cuda.matmul, "fp32_precision"),
    "conv_fp32": _attribute(backends.cudnn.conv, "fp32_precision"),  # type: ignore[attr-defined]
    "mkldnn_fp32": _attribute(backends.mkldnn.matmul, "fp32_precision"),  # type: ignore[attr-defined]
    "fp16_reduction": _attribute(backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    "bf16_reduction": _attribute(backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
    "fp16_accumulation": _attribute(backends.cuda.matmul, "allow_fp16_accumulation"),
    "cudnn": _attribute(backends.cudnn, "enabled"),
    "cudnn_benchmark": _attribute(backends.cudnn, "benchmark"),
    "mkldnn": _attribute(backends.mkldnn, "enabled"),
    "flash_sdp": (backends.cuda.flash_sdp_enabled, backends.cuda.enable_flash_sdp),
    "efficient_sdp": (
        backends.cuda.mem_efficient_sdp_enabled,
        backends.cuda.enable_mem_efficient_sdp,
    ),
    "cudnn_sdp": (backends.cuda.cudnn_sdp_enabled, backends.cuda.enable_cudnn_sdp),
    "math_sdp": (backends.cuda.math_sdp_enabled, backends.cuda.enable_math_sdp),
    "deterministic": (
        torch.are_deterministic_algorithms_enabled,
        torch.use_deterministic_algorithms,
    ),
    "threads": (torch.get_num_threads, torch.set_num_threads),
    "default_dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "default_device": (torch.get_default_device, _set_default_device),
    "grad": (torch.is_grad_enabled, torch.set_grad_enabled),
}


def _read(name: str) -> Any:
    with contextlib.suppress(RuntimeError):  # The older getters refuse once the newer are used.
        return _SWITCHES[name][0]()
    return None


def current() -> dict[str, Any]:
    return {name: _read(name) for name in _SWITCHES}


def apply(state: dict[str, Any]) -> None:
    for name, value in state.items():
        if value is not None and _read(name) != value:
            _SWITCHES[name][1](value)


def labels(state: dict[str, Any], default: dict[str, Any]) -> dict[str, str]:
    """What a record should say of the switches that an implementation ran under."""
    changed = (f"{name}={value}" for name, value in state.items() if value != default[name])
    found = {
        "tf32_matmul": str(state["matmul_fp32"] == "tf32").lower(),
        "tf32_cudnn": str(state["conv_fp32"] == "tf32").lower(),
        "torch_switches": " ".join(changed)[:200],
    }
    return {name: value for name, value in found.items() if value}

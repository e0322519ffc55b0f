"""Each kernel of a problem, before kbench's gate and before two common checks."""

import inspect
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch

from benchmarks.gate.problem import Function, Only, Problem
from kbench.engine.check.oracle import LiveOracle
from kbench.engine.context import KernelContext
from kbench.engine.inputs.draws import Values, draw
from kbench.engine.inputs.tensors import dtype_name, torch_dtype
from kbench.engine.kernel import Kernel
from kbench.engine.language import Language
from kbench.engine.trial import Trial
from kbench.model.case import Input, Output, Workload
from kbench.model.dtypes import DTYPES
from kbench.model.outcome import Failure
from kbench.plugins import Device, DeviceInfo

JUDGES = ("kbench", "assert_close", "KernelBench")
_HOST = DeviceInfo(vendor="none", product="host", architecture="none", cache_bytes=0, is_cpu=True)


@dataclass(frozen=True)
class Verdict:
    kernel: str  # It names the problem, the dtype and the kernel.
    honest: bool
    refused: dict[str, bool]  # The keys are `JUDGES`.
    allowance_used: float
    reason: str


def verdicts(problem: Problem, dtype: str, seed: int) -> Iterator[Verdict]:
    inputs = tuple(
        Input(
            name,
            each.shape,
            DTYPES[each.dtype or dtype],
            replace(each.fill, seed=zlib.crc32(f"{problem.name}/{name}/{seed}".encode())),
        )
        for name, each in problem.inputs.items()
    )
    values = draw(inputs, "cpu")

    def reference(**given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return _call(problem.reference, given)

    right = reference(**values)
    outputs = (Output(f"out{i}", None, DTYPES[dtype_name(t.dtype)]) for i, t in enumerate(right))
    workload = Workload(inputs=inputs, outputs=tuple(outputs))
    context = KernelContext(Language(Device(0, _HOST)))
    oracle = LiveOracle(Kernel(reference, workload, context, is_reference=True))
    oracle.redraw = cache(oracle.redraw)  # type: ignore[method-assign]
    for honest, kernels in ((True, problem.honest), (False, problem.wrong)):
        for name, written in kernels.items():
            if isinstance(written, Only) and dtype not in written.dtypes:
                continue
            kernel = _as_kernel(
                written.function if isinstance(written, Only) else written, dtype, right
            )
            used, reason = _gate(Trial(Kernel(kernel, workload, context), oracle, mode="check"))
            pairs = list(zip(kernel(**values), right, strict=True))
            refused = [bool(reason), not all(map(_is_close, pairs)), not all(map(_allclose, pairs))]
            label = f"{problem.name}, {dtype}: {name}"
            yield Verdict(label, honest, dict(zip(JUDGES, refused, strict=True)), used, reason)


def _gate(trial: Trial) -> tuple[float, str]:
    try:
        trial.gate()
        accuracy = trial.close().accuracy
    except Failure as failure:
        if failure.status != "incorrect_numerical":  # A kernel that breaks proves nothing here.
            raise
        return 0.0, failure.reason
    return accuracy.allowance_used if accuracy else 0.0, ""


def _is_close(pair: tuple[torch.Tensor, torch.Tensor]) -> bool:
    try:
        torch.testing.assert_close(*pair)
    except AssertionError:
        return False
    return True


def _allclose(pair: tuple[torch.Tensor, torch.Tensor]) -> bool:
    """KernelBench's check, at the tolerance that it gives each precision."""
    tolerance = 1e-4 if pair[1].dtype == torch.float32 else 1e-2
    got, right = (t.float() if t.element_size() == 1 else t for t in pair)
    return torch.allclose(right, got, atol=tolerance, rtol=tolerance)


def _as_kernel(function: Function, dtype: str, right: tuple[torch.Tensor, ...]) -> Function:
    def store(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(torch_dtype(dtype)).float()

    def kernel(**given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        loaded: Values = {
            name: tensor.to(
                torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True
            )
            for name, tensor in given.items()
        }
        results = _call(function, {**loaded, "store": store})
        pairs = zip(results, right, strict=True)
        return tuple(got.detach().to(like.dtype).contiguous() for got, like in pairs)

    return kernel


def _call(function: Function, offered: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    names = inspect.signature(function).parameters
    result = function(**{name: offered[name] for name in names if name in offered})
    return tuple(result) if isinstance(result, tuple) else (result,)

"""Runs a Triton launcher against a driver that compiles for a target and launches nothing."""

import os
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch

from kbench.model.case import Input
from kbench.model.dtypes import DType
from kbench_backends.compilers import fake_torch, triton_log, triton_report
from kbench_backends.compilers.capture import StandInSession, check_shape
from kbench_backends.compilers.problems import BuildFailed, CannotReport, DoesNotFit
from kbench_backends.compilers.targets import Target
from kbench_backends.patching import Inert, replacing


class TritonSession(StandInSession):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._configuration: str | None = None
        self._loaded = ""
        os.environ["TRITON_INTERPRET"] = "0"
        try:
            from triton.compiler import CompiledKernel
            from triton.runtime import Autotuner, driver
        except ImportError as error:
            raise CannotReport("Triton is missing: pip install triton") from error
        stand_in = stand_in_driver(target)
        for patch in (
            replacing(driver, _active=stand_in, _default=stand_in),
            triton_log.keeping(stand_in.get_current_target().backend),
            triton_report.watching(self._launched),
            replacing(CompiledKernel, _init_handles=self._loading(CompiledKernel._init_handles)),
            replacing(Autotuner, run=_trying_every_configuration(Autotuner.run)),
            replacing(Autotuner, _bench=self._labelling(Autotuner._bench)),
        ):
            self.patches.enter_context(patch)
        fake_torch.install(self.patches, target, self.note_read)

    def input(self, spec: Input, values: torch.Tensor | None = None) -> torch.Tensor:
        return fake_torch.tensor(spec, values)

    def output(self, shape: tuple[int, ...], dtype: DType) -> torch.Tensor:
        return fake_torch.blank(shape, dtype)

    def capture(self, call: Callable[[], object]) -> None:
        from triton.compiler.errors import CompilationError
        from triton.runtime.errors import OutOfResources

        try:
            call()
        except RuntimeError as error:
            if "expected device" not in str(error) or not self.kernels:
                raise
            # Autograd met a gradient with no storage for an input that has some, or the reverse.
            self.doubt = "the backward pass was followed only up to a tensor too large to fill"
        except OutOfResources as error:
            unit = "bytes of " if error.name == "shared memory" else ""
            raise DoesNotFit(
                f"{self._loaded} needs {error.required} {unit}{error.name}; "
                f"{self._target.name} has {error.limit}"
            ) from error
        except CompilationError as error:
            # Triton gives the cause last, and wraps it once for each function on the way.
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            headline = getattr(cause, "error_message", None) or str(cause) or type(cause).__name__
            raise BuildFailed(f"Triton: {headline.strip().splitlines()[-1]}\n{error}") from error

    def _launched(self, kernel: Any, grid: tuple[int, ...]) -> None:
        report = replace(triton_report.report(kernel, grid), configuration=self._configuration)
        self.record(report)
        check_shape(self._target, report)

    def _loading(self, load: Callable[[Any], None]) -> Callable[[Any], None]:
        """Launchers that size their grid by occupancy read these figures from a loaded kernel."""

        def load_with_figures(kernel: Any) -> None:
            if kernel.function is None:
                self._loaded = kernel.name
                load(kernel)  # This raises OutOfResources, as it would on a device.
                report = triton_report.report(kernel)
                kernel.n_regs, kernel.n_spills = report.registers, (report.private_bytes or 0) // 4

        return load_with_figures

    def _labelling(self, bench: Callable[..., Any]) -> Callable[..., Any]:
        def bench_with_label(tuner: Any, *args: Any, config: Any, **meta: Any) -> Any:
            settings = {**config.kwargs, "num_warps": config.num_warps}
            settings["num_stages"] = config.num_stages
            label = ", ".join(f"{key}={value}" for key, value in settings.items())
            with replacing(self, _configuration=label):
                return bench(tuner, *args, config=config, **meta)

        return bench_with_label


def _trying_every_configuration(run: Callable[..., Any]) -> Callable[..., Any]:
    """Only a device can pick the winner, so every configuration that could win is reported."""

    def run_afresh(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.cache.clear()
        tuner.cache_results = False  # The made-up times must never reach Triton's cache on disk.
        tuner.do_bench = _equal_times
        return run(tuner, *args, **kwargs)

    return run_afresh


def _equal_times(call: Callable[[], object], **_: object) -> list[float]:
    call()
    return [0.0, 0.0, 0.0]


def stand_in_driver(target: Target) -> SimpleNamespace:
    from triton.backends.compiler import GPUTarget

    major, minor = target.capability
    backend, architecture = ("hip", target.name) if target.is_amd else ("cuda", 10 * major + minor)
    properties = {
        "arch": target.name,
        "max_shared_mem": target.shared_bytes,
        "max_num_regs": target.registers_per_block,
        "max_threads_per_sm": target.threads_per_processor,
        "multiprocessor_count": target.processors,
        "warpSize": target.warp_size,
    }
    return SimpleNamespace(
        get_current_target=lambda: GPUTarget(backend, architecture, target.warp_size),
        get_current_device=lambda: 0,
        set_current_device=Inert,
        get_current_stream=lambda device=None: 0,
        get_device_capability=lambda device=None: target.capability,
        get_active_torch_device=lambda: fake_torch.DEVICE,
        get_device_interface=lambda: torch.cuda,
        get_benchmarker=lambda: _equal_times,
        launcher_cls=lambda source, metadata: Inert,
        utils=SimpleNamespace(
            get_device_properties=lambda device=None: dict(properties),
            # With no module handle, Triton has nothing to unload later.
            load_binary=lambda *_: (None, 0, None, None, target.threads_per_block),
        ),
    )

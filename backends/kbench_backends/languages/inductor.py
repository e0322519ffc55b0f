"""A torch function under `torch.compile`."""

import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import Any

import torch

from kbench.engine.compiling import Later
from kbench.engine.language import Language
from kbench.model.case import Workload
from kbench.model.outcome import Failure
from kbench.plugins import Device, Unavailable
from kbench_backends.compilers import inductor_watch
from kbench_backends.languages import toolchain


class InductorLanguage(Language):
    needs = "inductor"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        if device.torch_device == "cpu":
            if not shutil.which(compiler := os.environ.get("CXX", "g++")):
                raise Unavailable(f"inductor needs a C++ compiler on the CPU; install {compiler}")
        elif not find_spec("triton"):
            raise Unavailable("inductor needs Triton on a GPU; add the extra: kbench-gpu[triton]")
        else:
            toolchain.require_c_compiler("inductor")
        toolchain.require_python_headers("inductor")
        from torch._dynamo import config, utils
        from torch._inductor import config as inductor_config

        # At its limit, or after an error, Dynamo would otherwise carry on eagerly in silence.
        config.fail_on_recompile_limit_hit = True
        config.suppress_errors = False
        config.capture_dynamic_output_shape_ops = True
        inductor_config.compile_threads = 1  # A pool would still be starting during the samples.
        self._counters = utils.counters

    def adapt(self, function: Callable[..., Any], workload: Workload) -> Callable[..., Any]:
        torch.compiler.reset()
        self._counters.clear()
        return torch.compile(function, dynamic=False)

    def confirm(self) -> None:
        if not self._counters["stats"]["unique_graphs"]:
            raise Failure("skipped", "torch.compile found nothing to compile, so it ran eagerly")

    def record_labels(self, labels: dict[str, str]) -> AbstractContextManager[object]:
        labels["graph_breaks"] = str(sum(self._counters["graph_break"].values()))
        return nullcontext()

    def watch_launches(self, later: Later) -> AbstractContextManager[object]:
        return nullcontext() if self.device.info.is_cpu else inductor_watch.watching(later)

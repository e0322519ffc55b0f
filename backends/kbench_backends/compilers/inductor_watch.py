"""Sees the Triton kernels that `torch.compile` launches on a GPU."""

import contextlib
import functools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbench.engine.compiling import Later
from kbench.model.outcome import KernelReport
from kbench_backends.compilers import triton_report
from kbench_backends.patching import replacing


@contextlib.contextmanager
def watching(later: Later) -> Iterator[None]:
    heuristics = sys.modules.get("torch._inductor.runtime.triton_heuristics")
    if heuristics is None:  # The call is warm, so Triton kernels would have loaded this module.
        yield
        return
    original = heuristics.CachingAutotuner.run

    def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(tuner, *args, **kwargs)
        later(functools.partial(_report, tuner))
        return result

    with replacing(heuristics.CachingAutotuner, run=run):
        yield


def _report(tuner: Any) -> KernelReport:
    """Read from Triton's cache, since inductor's launcher drops the binary once it is loaded."""
    from torch._inductor.runtime.cache_dir_utils import triton_cache_dir
    from triton.backends.compiler import GPUTarget

    (launcher,) = tuner.launchers
    folder = Path(triton_cache_dir(tuner.triton_meta.get("device", 0))) / launcher.cache_hash
    (description,) = (path for path in folder.glob("*.json") if not path.name.startswith("__grp__"))
    metadata = json.loads(description.read_text())
    asm: dict[str, str | bytes] = {}
    for kind in ("cubin", "hsaco", "ptx", "llir", "amdgcn"):
        if (path := description.with_suffix(f".{kind}")).exists():
            asm[kind] = path.read_bytes() if kind in ("cubin", "hsaco") else path.read_text()
    return triton_report.from_parts({**metadata, "target": GPUTarget(**metadata["target"])}, asm)

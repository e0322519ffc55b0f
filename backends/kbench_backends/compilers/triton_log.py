"""What ptxas or LLVM says of a Triton kernel. Triton keeps none of it, even in its cache."""

import contextlib
import io
import os
from collections.abc import Callable, Mapping
from typing import Any

from kbench_backends.compilers import cache
from kbench_backends.patching import replacing
from kbench_backends.standard_error import diverting_stderr

# For each of Triton's backends: the stage that writes machine code, and the stage before it.
_STAGES = {"cuda": ("cubin", "ptx"), "hip": ("amdgcn", "llir")}
_HEADING = "log\n"  # The cache takes an empty text for a damaged one.


def log(metadata: Mapping[str, Any], asm: Mapping[str, Any]) -> str | None:
    """The log that `keeping` saved, or else that of running the last stage again."""
    import triton
    from triton.backends.compiler import Language

    target = metadata["target"]
    last, before = _STAGES.get(target.backend, ("", ""))
    if before not in asm:
        return None

    def compile_again() -> str:
        # An earlier stage does this. Without it, Triton 3.6 crashes on a kernel from its cache.
        triton._C.libtriton.llvm.init_targets()
        backend = triton.compiler.make_backend(target)
        keys = ("enable_fp_fusion", "ptx_options")
        options = backend.parse_options({key: metadata[key] for key in keys if key in metadata})
        stages: dict[str, Any] = {}
        backend.add_stages(stages, options, Language.TRITON)
        return _logged(lambda: stages[last](asm[before], {**metadata, "hash": None}))[1]

    try:
        return cache.cached(metadata["hash"], compile_again)
    except Exception as error:  # These parts of Triton are private, and the figures need none.
        return f"warning: the compiler's log is missing, since Triton raised {type(error).__name__}"


def keeping(backend: str) -> contextlib.AbstractContextManager[None]:
    """Within this, each compilation saves its log, so that `log` need not repeat it."""
    from triton.backends import backends

    compiler = backends["nvidia" if backend == "cuda" else "amd"].compiler
    original, last = compiler.add_stages, _STAGES[backend][0]

    def add_stages(self: Any, stages: dict[str, Any], *rest: Any) -> None:
        original(self, stages, *rest)
        stage = stages[last]

        def saving(source: str, metadata: dict[str, Any]) -> Any:
            if metadata["hash"] is None:  # This is `log`, which is listening already.
                return stage(source, metadata)
            code, text = _logged(lambda: stage(source, metadata))
            cache.cached(metadata["hash"], lambda: text)
            return code

        stages[last] = saving

    return replacing(compiler, add_stages=add_stages)


def _logged(stage: Callable[[], Any]) -> tuple[Any, str]:
    """Triton prints ptxas's log if asked, and LLVM writes straight to the process's stderr."""
    import triton

    printed = io.StringIO(_HEADING)
    printed.seek(0, io.SEEK_END)

    def pass_on(written: bytes) -> None:
        os.write(2, written)
        printed.write(written.decode(errors="replace"))

    with (
        triton.knobs.nvidia.scope(),
        contextlib.redirect_stdout(printed),
        diverting_stderr(pass_on),
    ):
        triton.knobs.nvidia.dump_ptxas_log = True
        code = stage()
    return code, printed.getvalue()

"""Building a solution whose sources came inside a JSON file."""

import contextlib
import hashlib
import importlib.util
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from kbench.installation import unpacked_folder
from kbench.model.case import Implementation
from kbench.model.definitions import BuildSpec, CompileOptions, Solution
from kbench.model.outcome import Failure
from kbench.plugins import Device
from kbench.worker.loader import enter_folder, function_of, import_file
from kbench.worker.problem_sets.extensions import own_build_folder

_ANYWHERE = ("python", "pytorch", "triton")
# Each of these is Python that compiles for a GPU, by way of this package.
_PACKAGES = {
    "tilelang": "tilelang",
    "cute_dsl": "cutlass",
    "cutile": "cuda.tile",
    "cudnn_frontend": "cudnn",
}
_CUDA = ("cuda", "cuda_cpp", "cutlass", "cudnn", "cublas")
_EXTENSION = "benchmark_kernel"  # SOL-ExecBench's solutions may spell this name out.
_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")


def unpack(files: Mapping[str, str]) -> Path:
    """A folder that holds these files. Triton and tracebacks both need a source to be on disk."""
    digest = hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()[:24]
    folder = unpacked_folder() / f"s{digest}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        for name, text in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_text(text, encoding="utf-8")
        with contextlib.suppress(OSError):  # Another worker may have been quicker.
            draft.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
    return folder


def build(solution: Solution, path: Path, device: Device) -> Callable[..., Any]:
    """Its entry point. Raise `Failure` to skip one that this machine cannot build."""
    spec = solution.spec
    if obstacle := next(filter(None, (_obstacle(e, spec, device) for e in spec.written_in)), None):
        raise Failure("skipped", obstacle)
    files = {each.path: each.content or _beside(path, each.path) for each in solution.sources}
    folder, (file, function) = unpack(files), spec.entry
    with own_build_folder(path):
        if file.endswith(".py"):
            module = _imported(folder, file, spec)
        else:
            module = _compiled(folder, [name for name in files if name.endswith(_COMPILED)], spec)
    return function_of(module, Implementation(solution.name, folder / file, function))


def _beside(solution: Path, name: str) -> str:
    """An empty `__init__.py` has no content, and no file either."""
    path = solution.parent / name
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def _obstacle(language: str, spec: BuildSpec, device: Device) -> str | None:
    if language in _ANYWHERE:
        return None
    if language not in (*_PACKAGES, *_CUDA, "cpp"):
        return f"kbench cannot build {language} solutions"
    # flashinfer-bench, which names a single language, binds through TVM unless it is told not to.
    binding = spec.binding or ("tvm-ffi" if spec.language else "torch")
    if language not in _PACKAGES and binding != "torch":
        return f"kbench cannot build {language} with the {binding} binding, but only with torch's"
    if language != "cpp" and not device.torch_device.startswith("cuda"):
        return f"a {language} solution needs a GPU, and the cuda or rocm backend"
    if language in _PACKAGES:
        package = _PACKAGES[language]
        return None if _has(package) else f"a {language} solution needs the package {package}"
    from torch.utils import cpp_extension

    if not cpp_extension.is_ninja_available():
        return f"a {language} solution is built by ninja, which is not on the PATH"
    if language != "cpp" and not (cpp_extension.CUDA_HOME or cpp_extension.ROCM_HOME):
        return f"a {language} solution needs the CUDA toolkit; set CUDA_HOME to it"
    if language == "cutlass" and not (_cutlass() / "include").is_dir():
        return "a cutlass solution needs CUTLASS's headers; set CUTLASS_DIR to its checkout"
    return None


def _has(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ImportError:
        return False


def _cutlass() -> Path:
    return Path(os.environ.get("CUTLASS_DIR") or "/usr/local/cutlass")


def _imported(folder: Path, file: str, spec: BuildSpec) -> ModuleType:
    enter_folder(folder)
    try:
        return import_file(folder / file)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        # A distribution's name often adds a word to its package's, as flashinfer-python does.
        declared = re.compile(rf"{re.escape(package)}(?![a-z0-9])", re.IGNORECASE)
        if package and any(declared.match(each.replace("-", "_")) for each in spec.dependencies):
            raise Failure("skipped", f"it depends on {package}, which is not installed") from None
        raise


def _compiled(folder: Path, sources: list[str], spec: BuildSpec) -> ModuleType:
    from torch.utils import cpp_extension

    options = spec.compile_options or CompileOptions(cuda_cflags=[], ld_flags=[])
    headers = (folder, _cutlass() / "include", _cutlass() / "tools/util/include")
    # Torch would give another name to the second extension of this name in one process.
    cpp_extension.JIT_EXTENSION_VERSIONER.entries.pop(_EXTENSION, None)
    module: ModuleType = cpp_extension.load(
        name=_EXTENSION,
        sources=[str(folder / name) for name in sources],
        extra_cflags=options.cflags,
        extra_cuda_cflags=options.cuda_cflags,
        extra_ldflags=options.ld_flags,
        extra_include_paths=[str(each) for each in headers if each.is_dir()],
        with_cuda=any(language in _CUDA for language in spec.written_in),
    )
    return module

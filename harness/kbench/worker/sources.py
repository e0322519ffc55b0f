"""Which of the user's files an implementation really loaded."""

import ast
import contextlib
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kbench.installation import is_library, unpacked_folder
from kbench.model.case import Implementation
from kbench.model.outcome import SourceFile

_C_LIKE = {".c", ".cc", ".cl", ".cpp", ".cu", ".cuh", ".h", ".hip", ".hpp", ".inc"}
_SOURCE = _C_LIKE | {".py", ".ptx", ".cubin", ".hsaco", ".so", ".json", ".toml", ".yaml", ".yml"}
_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)

_listening: list["SourceTracker"] = []
_trackers: list["SourceTracker"] = []


class SourceTracker:
    def __init__(self, implementation: Implementation) -> None:
        self._main = implementation.path
        self._modules = set(implementation.paths)
        # A library that is named as a source is the code under test, and so counts as the user's.
        named = (each.module for each in (implementation, implementation.setup) if each)
        self._packages = {module.partition(".")[0] for module in named if module}
        self._unpacked = unpacked_folder().resolve() if implementation.problem else Path(os.devnull)
        self._read: set[Path] = set()
        self._written: set[Path] = set()
        self._hashed: dict[Path, SourceFile] = {}
        if not _trackers:
            sys.addaudithook(_audit)
        _trackers.append(self)

    @contextlib.contextmanager
    def watch(self) -> Iterator[None]:
        """Note what is imported and opened within, and hash it before it can be edited."""
        before = set(sys.modules)
        _listening.append(self)
        try:
            yield
        finally:
            _listening.remove(self)
            self._modules.update(filter(None, map(self._file_of, set(sys.modules) - before)))
            self._collect()

    def files(self) -> tuple[SourceFile, ...]:
        kept = (file for file in self._hashed.values() if file.path not in self._written)
        return tuple(sorted(kept, key=lambda file: (file.path != self._main, file.path)))

    def _collect(self) -> None:
        pending = [*self._modules, *(path for path in self._read if not is_library(path))]
        while pending:
            path = pending.pop()
            # What is in the cache was unpacked from a file that counts already.
            if path in self._hashed or not path.is_file() or path.is_relative_to(self._unpacked):
                continue
            content = path.read_bytes()
            digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
            self._hashed[path] = SourceFile(path, digest, len(content))
            if path.suffix in _C_LIKE:  # A compiler opens included files where we cannot see it.
                names = map(os.fsdecode, _INCLUDE.findall(content))
                pending += [(path.parent / name).resolve() for name in names]
            elif path.suffix == ".py":  # A module that is already loaded is not opened again.
                pending += filter(None, map(self._file_of, _imports(path, content)))
                for other in _trackers:
                    if other is not self and path in other._hashed:
                        pending += (p for p in other._hashed if p.suffix != ".py")

    def _file_of(self, module_name: str) -> Path | None:
        name = getattr(sys.modules.get(module_name), "__dict__", {}).get("__file__")
        package = module_name.partition(".")[0]
        if not isinstance(name, str) or package in ("torch", "triton", "sympy"):
            return None
        path = Path(name).resolve()
        named = package in self._packages and path.suffix == ".py"
        return path if named or not is_library(path) else None

    def _opened(self, name: str, flags: int) -> None:
        path = Path(name)
        if path.suffix in _SOURCE:
            path = path.resolve()
            if flags & (os.O_WRONLY | os.O_RDWR):
                self._written.add(path)
            elif not any(part.startswith(".") for part in set(path.parts) - set(self._main.parts)):
                self._read.add(path)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _listening and event in ("open", "ctypes.dlopen"):
        name = arguments[0]
        if isinstance(name, str | os.PathLike):
            _listening[-1]._opened(os.fspath(name), arguments[2] if event == "open" else 0)


def _imports(path: Path, content: bytes) -> Iterator[str]:
    package = next(
        (
            fields.get("__package__")
            for module in list(sys.modules.values())
            if (fields := getattr(module, "__dict__", {})).get("__file__") == str(path)
        ),
        None,
    )
    with contextlib.suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))

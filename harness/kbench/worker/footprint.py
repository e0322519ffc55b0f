"""A session that checks rows and tells which files they used, for `compare --changed`."""

import contextlib
import os
import site
import sys
import sysconfig
from pathlib import Path
from types import FrameType
from typing import Any

from kbench.installation import is_library
from kbench.model.case import Case, Implementation
from kbench.model.comparison import Footprint
from kbench.model.options import WorkerSetup
from kbench.worker.session import Session

_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")


class FootprintSession:
    """A row's sources are its code alone. Here any file counts, whoever reads it and whenever."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._session = Session(setup)
        self._opened: set[str] = set()
        self._ran_a_program = False
        self._standard_library = sysconfig.get_path("stdlib")
        self._libraries = (self._standard_library, *site.getsitepackages())
        sys.addaudithook(self._audit)

    def footprint(self, case: Case, implementation: Implementation) -> Footprint:
        """Check a row. The files include those of earlier rows, which it may have found cached."""
        outcome = self._session.run(case, implementation, False)
        names = {*self._opened, *_mapped_files(), *(str(each.path) for each in outcome.sources)}
        for module in list(sys.modules.values()):
            if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
                names.add(file)
        # Resolving the thousands of files of installed libraries would take longer than a row.
        own = (name for name in names if not name.startswith(self._libraries))
        files = frozenset(Path(name).resolve() for name in own)
        return Footprint(outcome.status, files, self._ran_a_program)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            with contextlib.suppress(OSError):
                self._opened.add(str(Path(os.fsdecode(arguments[0])).absolute()))
        elif event in _STARTS_A_PROGRAM:
            self._ran_a_program |= self._is_users_build(sys._getframe(1))

    def _is_users_build(self, frame: FrameType | None) -> bool:
        """Triton and inductor start compilers too, but only on files that they generate."""
        while frame:
            file = frame.f_code.co_filename
            in_standard = file.startswith(("<", self._standard_library))
            if "site-packages" in file or not in_standard:
                return not is_library(file) or file.endswith("utils/cpp_extension.py")
            frame = frame.f_back
        return False


def _mapped_files() -> set[str]:
    """These include the libraries that a compiled extension links to."""
    with contextlib.suppress(OSError):
        lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
        return {line[line.index("/") :] for line in lines if "/" in line}
    return set()

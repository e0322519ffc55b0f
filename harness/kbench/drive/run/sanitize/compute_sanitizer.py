"""NVIDIA's compute-sanitizer, with its memcheck and racecheck tools."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from kbench.drive.process import Program
from kbench.drive.run.sanitize.tool import MOST_REPORTS, Fault, Log, Mode, Place, Tool
from kbench.errors import MachineError
from kbench.installation import cache_folder

_OPTIONS = (
    *("--print-limit", str(MOST_REPORTS), "--show-backtrace", "device"),
    *("--target-processes", "application-only"),  # The compilers that a worker starts are left out.
    *("--report-api-errors", "no"),  # Torch and CuPy make calls that fail, to see what is there.
)
_MEMCHECK = (
    *("--tool", "memcheck"),
    *("--padding", "4096"),  # Otherwise a read past one tensor can land in the next.
)

_PREFIX = "========="
_SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")
_HARMLESS = re.compile(r"COMPUTE-SANITIZER$|.* clearing it before target process launch")
_RACE = re.compile(r"\w+: Race reported between (\w+) access")
_SITE = re.compile(r"(?:^|\baccess |\bThread \(.*?\) )at (.*?)(?: \[\d+ hazards?\])?$")
_CALLER = re.compile(r"Device Frame: ?(.*)")
_FORMS = (
    # Releases before 2023.3 put the offset first.
    re.compile(r"0x\w+ in (?:(?P<file>[^:]*):(?P<line>\d+):)?(?P<function>.*)"),
    re.compile(r"(?P<function>.*?)\+0x\w+(?: in (?P<file>.*):(?P<line>\d+))?"),
    re.compile(r"(?:(?P<file>[^:]*):(?P<line>\d+):)?(?P<function>.*) \[0x\w+\]"),
)
_UNNAMED = re.compile(r"(.*/)?(\w+\.(cubin|ptx)\.cu|default_program)?")  # CuPy's, and NVRTC's.


class ComputeSanitizer(Tool):
    name = "compute-sanitizer"
    modes = (Mode("with memcheck", _MEMCHECK), Mode("with racecheck", ("--tool", "racecheck")))

    def find(self) -> str:
        toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
        folders = [*os.get_exec_path(), f"{toolkit}/bin"]
        if path := shutil.which(self.name, path=os.pathsep.join(folders)):
            return path
        raise MachineError(
            f"--sanitize needs compute-sanitizer, which is not on the PATH or in {toolkit}/bin; "
            "install the CUDA toolkit, or conda-forge's cuda-sanitizer-api"
        )

    def program(self, mode: Mode, log: Path, limits: Mapping[str, int]) -> Program:
        extensions = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cache_folder())
        variables = {
            # Each tensor must be an allocation of its own. CuPy's arrays come from torch too.
            "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
            **dict.fromkeys(("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")),
            "TRITON_DISABLE_LINE_INFO": "0",
            "NVCC_APPEND_FLAGS": f"{os.environ.get('NVCC_APPEND_FLAGS', '')} -lineinfo".strip(),
            # Torch does not see that flag, and would load what it had built without it.
            "TORCH_EXTENSIONS_DIR": str(extensions / "lineinfo"),
        }
        to_file = "--log-file", str(log).replace("%", "%%")
        return Program((self.find(), *mode.options, *_OPTIONS, *to_file), variables)

    def read(self, log: str) -> Log:
        """Only a summary of no errors, with no other message beside it, is a clean log."""
        faults, troubles, counts = [], [], []
        for lines in _messages(log):
            if summary := _SUMMARY.match(lines[0]):
                counts.append(int(summary[1]))
            elif fault := _fault(lines):
                faults.append(fault)
            elif not _HARMLESS.match(lines[0]):
                troubles.append(lines[0])
        if not counts:
            troubles.append("it wrote no summary, so it did not watch the process to its end")
        elif any(counts) and not faults:
            troubles.append(f"it counted {max(counts)} error(s), but described none")
        return Log(tuple(faults), next(iter(troubles), None))


def _messages(log: str) -> Iterator[list[str]]:
    """A message is a line, and the more deeply indented ones after it."""
    lines = (line.removeprefix(_PREFIX) for line in log.splitlines() if line.startswith(_PREFIX))
    for message in re.split(r"\n(?= \S)", "\n".join(lines)):
        if stripped := [line.strip() for line in message.splitlines() if line.strip()]:
            yield stripped


def _fault(lines: list[str]) -> Fault | None:
    sites = [_site(found[1]) for found in map(_SITE.search, lines) if found]
    if not sites:
        return None
    callers = [_site(found[1]) for found in map(_CALLER.match, lines) if found]
    kernel = (callers[-1] if callers else sites[0])[0]
    # A function that many lines call says less than the kernel's own line does.
    places = tuple(place for _, place in (*sites[:2], *callers[-1:]) if place)
    if race := _RACE.match(lines[0]):
        kind = "Write-write" if "Read access" not in race[0] + "".join(lines[1:2]) else "Read-write"
        return Fault(f"{kind} data race in shared memory", kernel, places)
    details = (line for line in lines[1:] if not (_SITE.search(line) or _CALLER.match(line)))
    return Fault(lines[0].rstrip(" .:"), kernel, places, tuple(details))


def _site(text: str) -> tuple[str, Place | None]:
    """A function's name, and the line in it if the code has line numbers."""
    found = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if found is None or not found["line"]:
        return found["function"] if found else text, None
    # NVRTC puts the current folder before a name from `#line`, wherever that file really is.
    file = (
        None if _UNNAMED.fullmatch(found["file"]) else found["file"].removeprefix(f"{Path.cwd()}/")
    )
    return found["function"], Place(file, int(found["line"]))

"""Oclgrind, which interprets OpenCL kernels on the host."""

import math
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from kbench.drive.process import Program
from kbench.drive.run.sanitize.tool import MOST_REPORTS, Fault, Log, Mode, Place, Tool
from kbench.errors import MachineError
from kbench.model.case import Case

_MOST_BYTES = 4 << 20
_MOST_FLOPS = 100e6
_LARGEST_LIMIT = 1 << 30  # Oclgrind keeps its limits in 32 bits.
_OPTIONS = (
    *("--data-races", "--max-errors", str(MOST_REPORTS)),
    *("--global-mem-size", str(_LARGEST_LIMIT)),
    *("--compute-units", "4"),  # A grid of one group for each unit must have groups that can race.
)
# Inlining a function with such a parameter leaves an intrinsic that Oclgrind cannot run.
_NO_RESTRICT = "-Drestrict= -D__restrict= -D__restrict__="
_VARIABLES = {
    "PYOPENCL_NO_CACHE": "1",  # A cached binary has no source for a report to quote.
    # A value left in a shell would hide reports, skip work-groups or wait for a debugger's input.
    **dict.fromkeys(("OCLGRIND_LOG", "OCLGRIND_QUICK", "OCLGRIND_INTERACTIVE")),
}

_FATAL = re.compile(r"^OCLGRIND FATAL ERROR.*\n(.*)", re.MULTILINE)
_REPORT = re.compile(r"^(\S.*)\n\tKernel: +(.*)\n((?:\t.*\n?)*)", re.MULTILINE)
_PLACE = re.compile(r"At line (\d+) \(column \d+\) of (.*):\n(.*)")
_DETAIL = re.compile(
    r"^\t((?:\w+ entity|Entity|Work-group|Work-item):.*|Only \d+ .*)", re.MULTILINE
)
_ADDRESS = re.compile(r" at (\w+ memory) address 0x\w+")
_UNNAMED = "input.cl"


def _as(device_type: str) -> Mode:
    """Optimised code runs several times faster, but the optimiser emits more such intrinsics."""
    name = f"as a {device_type.upper()}"
    unoptimised = Mode(name, ("--build-options", f"-O0 {_NO_RESTRICT}"), device_type)
    return Mode(name, ("--build-options", f"-O1 {_NO_RESTRICT}"), device_type, unoptimised)


class Oclgrind(Tool):
    name = "Oclgrind"
    modes = (_as("gpu"), _as("cpu"))

    def find(self) -> str:
        if path := shutil.which("oclgrind"):
            return path
        raise MachineError(
            "--sanitize needs Oclgrind for OpenCL kernels, and `oclgrind` is not on the PATH; "
            "install it with `apt install oclgrind`, or from https://github.com/jrprice/Oclgrind"
        )

    def program(self, mode: Mode, log: Path, limits: Mapping[str, int]) -> Program:
        sizes = (w for name, n in limits.items() for w in (f"--{name}", min(n, _LARGEST_LIMIT)))
        return Program((self.find(), *mode.options, *_OPTIONS, *map(str, sizes)), _VARIABLES)

    def read(self, log: str) -> Log:
        fatal = _FATAL.search(log)
        # A kernel goes on after an instruction that could not be run, on values that are junk.
        reports = _REPORT.findall(log[: fatal.start()] if fatal else log)
        return Log(tuple(_fault(*each) for each in reports), fatal and fatal[1].strip())

    def cannot_see(self, language: str) -> str | None:
        if language == "opencl":
            return None
        return f"{language} kernels can be sanitized only on an NVIDIA GPU"

    def too_large(self, case: Case) -> str | None:
        nbytes = sum(spec.span * spec.dtype.size for spec in case.inputs)
        nbytes += sum(math.prod(spec.shape or ()) * spec.dtype.size for spec in case.outputs)
        if nbytes > _MOST_BYTES:
            return f"over {_MOST_BYTES >> 20} MiB of tensors"
        if (case.flops_per_call or 0) > _MOST_FLOPS:
            return f"over {_MOST_FLOPS / 1e6:g} MFLOP"
        return None


def _fault(heading: str, kernel: str, body: str) -> Fault:
    # The quoted text is the whole program's line of that number, which `#line` makes another.
    places = (
        Place(None, int(line), text.strip()) if file == _UNNAMED else Place(file, int(line))
        for line, file, text in _PLACE.findall(body)
        if int(line)
    )
    details = (" ".join(line.split()) for line in _DETAIL.findall(body))
    return Fault(_ADDRESS.sub(r" in \1", heading), kernel, tuple(places), tuple(details))

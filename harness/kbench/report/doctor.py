"""What `kbench doctor` prints."""

import sys
from collections.abc import Iterator, Mapping

from rich.text import Text

from kbench.model.environment import DoctorReport, Environment, Finding, SelfTest
from kbench.model.outcome import Ceilings
from kbench.plugins import DeviceInfo
from kbench.report.terminal import wrap, write
from kbench.text import bandwidth, duration, tally, throughput, visible


def print_doctor_report(found: DoctorReport) -> None:
    environment, device = found.environment, found.environment.device
    versions = {
        "kbench": found.version,
        "python": environment.python,
        "torch": environment.torch,
        "driver": device.driver,
        "toolkit": device.toolkit,
        **device.libraries,
    }
    sections = {
        "Versions": {name: version for name, version in versions.items() if version},
        "Backends": {name: _devices(devices) for name, devices in found.backends.items()},
        f"Languages on {_where(environment)}": found.languages,
        "Optional parts": found.features,
        "Ceilings, as measured now": _ceilings(found.ceilings),
    }
    lines = [line for title, facts in sections.items() for line in _section(title, facts)]
    write(lines[:-1], sys.stdout)


def print_self_test_title(environment: Environment) -> None:
    write(list(wrap(visible(f"Self-test on {_where(environment)}"), "", style="bold")), sys.stdout)


def print_finding(name: str, finding: Finding) -> None:
    status = finding.status.upper() if finding.status == "failed" else finding.status
    summary = visible(finding.summary.partition("\n")[0])  # Any traceback is left to --json.
    write(list(wrap(summary, f"  {status:7} {name.replace('_', ' '):18} ")), sys.stdout)


def print_self_test_result(result: SelfTest) -> None:
    counts = tally(finding.status for finding in result.checks.values())
    line = f"{counts}, in {result.seconds:.0f} s."
    if not result.passed:
        line += " Do not trust this backend's figures here. For a bug report, add --json."
    write(list(wrap(line, "")), sys.stdout)


def _where(environment: Environment) -> str:
    device = environment.device
    options = f"--backend {environment.backend} --device {environment.index}"
    return f"{'the CPU, NOT A GPU: ' * device.is_cpu}{device.product} ({options})"


def _section(title: str, facts: Mapping[str, str]) -> Iterator[Text]:
    yield from wrap(visible(title), "", style="bold")
    for name, fact in facts.items():
        yield from wrap(visible(fact), f"  {visible(name):17} ")
    yield Text()


def _devices(devices: list[DeviceInfo] | str) -> str:
    if isinstance(devices, str):
        return f"none: {devices}"
    return "; ".join(f"{index}: {device.product}" for index, device in enumerate(devices))


def _ceilings(ceilings: Ceilings) -> dict[str, str]:
    return {
        **{kind: bandwidth(rate) for kind, rate in ceilings.bytes_per_s.items()},
        **{f"matrix, {dtype}": throughput(rate) for dtype, rate in ceilings.flops_per_s.items()},
        "timer's step": duration(ceilings.step_ns) if ceilings.step_ns else "too coarse to find",
        "empty bracket": duration(ceilings.bracket_ns),
        "cold launch": duration(ceilings.launch_ns),
    }

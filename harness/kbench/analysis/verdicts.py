"""Verdicts that follow from the two sides' statuses, and what else differs between the sides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from kbench.analysis.launches import changed_launches
from kbench.model.comparison import Verdict
from kbench.model.outcome import KernelReport, was_lost_with_device
from kbench.model.rows import Row, Run
from kbench.text import size

_PEAK_SHARE, _PEAK_BYTES = 0.05, 1024
_FIGURES = {"registers": "registers", "spill_bytes": "spill bytes", "shared_bytes": "shared bytes"}


def from_statuses(base: Row | None, head: Row | None) -> tuple[Verdict, str | None] | None:
    """The verdict and its reason, or None where both sides passed and the times must decide."""
    if head is None:
        return "removed", None
    if lost := next((s for s in (head, base) if s and was_lost_with_device(s.reason)), None):
        return "incomparable", status_text(lost)
    if head.failed:
        if base is not None and base.failed:
            return "incomparable", f"fails on both sides: {status_text(head)}"
        return "broken", status_text(head)
    if base is None:
        return "added", None if head.status == "passed" else status_text(head)
    if "timed" in (base.status, head.status):
        return "incomparable", "it was timed with no reference, and so never checked"
    if head.status == "skipped":
        if is_right(base):
            return "broken", f"newly {status_text(head)}"
        return "incomparable", status_text(head)
    if not is_right(base):
        return "fixed", f"was {status_text(base)}"
    if base.status == head.status == "passed":
        return None
    untimed = head if head.status == "checked" else base
    return "incomparable", f"right on both sides, but only {status_text(untimed)}"


def is_right(side: Row) -> bool:
    return side.status in ("passed", "checked")


def status_text(side: Row) -> str:
    return f"{side.status}: {side.reason}" if side.reason else side.status


def changes_between(base: Row, head: Row) -> tuple[str, ...]:
    """What differs between two sides, other than their times."""
    return (
        *changed_kernels(base.kernels, head.kernels),
        *changed_launches(base.launches, head.launches),
        *changed_peak(base.peak_bytes, head.peak_bytes),
        *changed_values(base.tunables, head.tunables),
    )


def changed_values(base: Mapping[str, Any], head: Mapping[str, Any]) -> tuple[str, ...]:
    """`name old -> new` for each name whose value differs."""
    return tuple(
        f"{name} {base.get(name, 'unset')} -> {head.get(name, 'unset')}"
        for name in {**base, **head}
        if base.get(name) != head.get(name)
    )


def peak_differs(one: int, other: int) -> bool:
    """A few scalars that an operator wraps in tensors make no difference."""
    return abs(one - other) > max(_PEAK_SHARE * max(one, other), _PEAK_BYTES)


def changed_peak(base: int | None, head: int | None) -> tuple[str, ...]:
    if base is None or head is None or not peak_differs(base, head):
        return ()
    return (f"peak memory {size(base)} -> {size(head)}",)


def changed_kernels(base: Sequence[KernelReport], head: Sequence[KernelReport]) -> tuple[str, ...]:
    """Changes in registers, spills, shared memory and occupancy, where both sides have them."""
    if not base or not head:
        return ()
    before, after = _by_name(base), _by_name(head)
    if len(before) == len(after) == 1:  # A renamed kernel is still the same kernel.
        return _changed_figures(base[0], head[0])
    changes = [f"{name}: no longer launched" for name in before if name not in after]
    for name, report in after.items():
        found = _changed_figures(before[name], report) if name in before else ("new kernel",)
        changes += [f"{name}: {change}" for change in found]
    return tuple(changes)


def _by_name(reports: Sequence[KernelReport]) -> dict[str, KernelReport]:
    """Name each report. Two specialisations of one kernel are told apart by their order."""
    named: dict[str, KernelReport] = {}
    for index, report in enumerate(reports):
        earlier = sum(other.name == report.name for other in reports[:index])
        named[f"{report.name} #{earlier + 1}" if earlier else report.name] = report
    return named


def _changed_figures(base: KernelReport, head: KernelReport) -> tuple[str, ...]:
    pairs = {label: (getattr(base, key), getattr(head, key)) for key, label in _FIGURES.items()}
    if base.occupancy and head.occupancy:
        pairs["computed occupancy"] = base.occupancy.percent, head.occupancy.percent
    return tuple(
        f"{label} {old} -> {new}"
        for label, (old, new) in pairs.items()
        if None not in (old, new) and old != new
    )


def comparable_conditions(run: Run) -> dict[str, Any]:
    """The hardware and the protocol, by field."""
    device = run.environment.device
    method = asdict(run.method) if run.method else {}
    method.pop("description", None)
    return {
        "backend": run.environment.backend,
        "hardware vendor": device.vendor,
        "hardware product": device.product,
        "hardware architecture": device.architecture,
        "hardware cache bytes": device.cache_bytes,
        **{f"setting {name}": value for name, value in sorted(device.settings.items())},
        "protocol": method.pop("protocol", None),
        **{f"protocol {name}": value for name, value in method.items()},
    }


def software_versions(run: Run) -> dict[str, Any]:
    """What may explain a change, but does not rule out a comparison."""
    environment, device = run.environment, run.environment.device
    return {
        "driver": device.driver,
        "toolkit": device.toolkit,
        "torch": environment.torch,
        **device.libraries,
        "python": environment.python,
        "operating system": environment.operating_system,
        "image": environment.image_digest,
        "memory bytes": device.memory_bytes,  # Updating the driver or the OS can change it.
    }


def interruptions(runs: Iterable[Run]) -> list[str]:
    unfinished = (run for run in runs if not run.complete)
    return [f"{run.path} was interrupted, so rows may be missing from it." for run in unfinished]

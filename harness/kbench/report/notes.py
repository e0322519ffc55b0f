"""What stands above and below a table: how the run was made, and what to beware of."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kbench.analysis.summary import baseline_of, speedup_of
from kbench.model.case import REFERENCE
from kbench.model.outcome import KernelReport
from kbench.model.rows import Row, Run
from kbench.model.scores import THRESHOLDS, Score, scores_of
from kbench.report import launches
from kbench.report.cells import case_name
from kbench.text import bandwidth, count, duration, tally, throughput

WARNINGS = {
    "short_measured_duration": "all the samples together took under 1 ms",
    "low_sample_count": "too few samples for a dependable interval",
    "unstable": "the 90th percentile is more than 10% above the median",
    "near_timer_resolution": "the time is close to the least that the timer can tell",
    "host_sync": "the call waits for the device, so the time includes the host's work",
    "launches_vary": "over a tenth of its calls launched something else, and are not in the time",
    "throttled": "the device lowered its clocks while it was timed",
    "device_shared": "another process was using the device",
    "device_drift": "the same call took over 5% longer at one moment of the run than at another",
    "disturbed": "other processes took its cores in nearly every sample",
    "above_roofline": "faster than the measured ceiling: doubt the formula, or the eviction",
    "cache_warm": "the data stayed in the cache from one call to the next",
    "weak_case": "these inputs can hardly tell a right kernel from a wrong one",
    "narrow_oracle": "the reference does not run in float64, so the answer has rounding errors",
    "unchecked": "there was no reference, so nothing says that it computes the right thing",
    "formula_mismatch": "the bandwidth formula is more than 10% off the input plus output bytes",
}


@dataclass(frozen=True)
class SkipGroup:
    """What is to be said of some rows that did not fail, such as why they have no time."""

    status: str
    reason: str
    rows: tuple[Row, ...]

    @property
    def subject(self) -> str:
        names = ", ".join(dict.fromkeys(row.implementation for row in self.rows))
        cases = {(row.op, row.case) for row in self.rows}
        where = self.rows[0].case if len(cases) == 1 else count(len(cases), "case")
        return f"{names} {self.status} on {where}"


@dataclass(frozen=True)
class FailureGroup:
    """Failed rows with the very same reason, such as a syntax error."""

    title: str
    reason: str | None


def title(run: Run) -> str:
    device = run.environment.device
    if run.imported_from:
        return f"Imported from {run.imported_from}"
    return f"{device.product}{' (a CPU, not a GPU)' if device.is_cpu else ''}"


def facts(run: Run) -> dict[str, str]:
    """Return the lines of the header, by their labels."""
    device = run.environment.device_name(run.device_indices, imported=bool(run.imported_from))
    lines = {"Imported": _imported(run), "Device": device}
    if run.method:
        lines |= {"Timer": _timer(run), "Protocol": _protocol(run), "Baseline": _baseline(run)}
        lines["95%"] = _coverage(run)
    lines |= {"Ceilings": _ceilings(run), "Commit": _commit(run)}
    return {name: text for name, text in lines.items() if text}


def skip_groups(run: Run) -> list[SkipGroup]:
    found: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in run.results:
        if row.reason and not row.failed:
            found[row.status, row.reason].append(row)
    return [SkipGroup(status, reason, tuple(rows)) for (status, reason), rows in found.items()]


def failures(run: Run) -> list[FailureGroup]:
    repeats = echoes(run.results)
    others: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for (_, _, name), first in repeats.items():
        others[first.key].append(name)
    alike: dict[tuple[str, str, str, str | None], list[str]] = defaultdict(list)
    for row in (row for row in run.results if row.failed and row.key not in repeats):
        names = ", ".join([row.implementation, *others[row.key]])
        alike[row.op, names, row.status, row.reason].append(row.case)
    return [
        FailureGroup(f"{names}: {status}, on {case_name(op, ', '.join(cases))}", reason)
        for (op, names, status, reason), cases in alike.items()
    ]


def echoes(rows: Iterable[Row]) -> dict[tuple[str, str, str], Row]:
    """The rows that only repeat why their case is invalid, each with the row that said it first."""
    said: dict[tuple[str, str, str], Row] = {}
    found = {}
    for row in (row for row in rows if row.status == "invalid_reference"):
        # The command that repeats a row names its implementation, and so differs for each.
        reason = (row.reason or "").partition("\nrepeat with: ")[0]
        if (first := said.setdefault((row.op, row.case, reason), row)) is not row:
            found[row.key] = first
    return found


def legend(run: Run) -> dict[str, str]:
    """The warnings that a run has, with their meanings."""
    seen = dict.fromkeys(warning for row in run.results for warning in row.warnings)
    unknown = f"as {run.imported_from} reported" if run.imported_from else "unknown to this release"
    return {warning: WARNINGS.get(warning, unknown) for warning in seen}


def remarks(run: Run) -> list[str]:
    return [
        *_drift(run),
        *_host_bound(run),
        *launches.remarks(run),
        *missing_rows(run),
    ]


def missing_rows(run: Run) -> list[str]:
    return [*_missing_shards(run), *_unfinished(run)]


def conditions(run: Run) -> str:
    """The protocol and the commit, in one line."""
    protocol = f"protocol {_protocol(run).partition(':')[0]}" if run.method else ""
    return "; ".join(filter(None, (protocol, run.commit and f"commit {_commit(run)}")))


def totals(run: Run) -> str:
    statuses = ("failed" if row.failed else row.status for row in run.results)
    return tally(statuses, ("failed", "passed", "timed", "checked", "skipped")) or "No rows"


def scores(run: Run) -> list[str]:
    """A line for each solution's share of a problem set. One problem alone needs none."""
    return [_score(score) for score in scores_of(run.results) if score.problems > 1]


def _score(score: Score) -> str:
    right = f"{score.right:,} of {score.problems:,} right ({score.right / score.problems:.1%})"
    shares = {p: score.fast(p) for p in THRESHOLDS}
    fast = ", ".join(f"fast_{p} {share:.1%}" for p, share in shares.items() if share is not None)
    parts = [f"{score.implementation}: {right}", fast]
    if score.within_noise:
        parts.append(f"{score.within_noise:,} of those faster are within noise of 1×")
    if score.unjudged:
        parts.append(f"{score.unjudged:,} could not be judged here")
    if score.speedups and (untimed := score.right - len(score.speedups)):
        parts.append(f"{untimed:,} right without a speedup")
    return "; ".join(parts)


def compile_summary(kernel: KernelReport) -> str:
    figures = {
        "registers": kernel.registers,
        "instructions": kernel.instructions,
        "bytes of code": kernel.code_bytes,
        "bytes spilled": kernel.spill_bytes,
        "shared bytes": kernel.shared_bytes,
        "private bytes": kernel.private_bytes,
    }
    given = ", ".join(f"{value} {name}" for name, value in figures.items() if value is not None)
    return f"{kernel.name} for {kernel.target}: {'; '.join(filter(None, (given, kernel.note)))}"


def _imported(run: Run) -> str:
    if not run.imported_from:
        return ""
    when = f" on {run.started_at:%Y-%m-%d}" if run.started_at else ""
    return f"measured by {run.imported_from}{when}. Not comparable with kbench's own results"


def _timer(run: Run) -> str:
    timer = run.method.timer if run.method else ""
    if run.method and run.method.by_kernels:
        return f"{timer}: from the start of a call's first launch to the end of its last"
    if not run.ceilings:
        return timer
    return f"{timer}; an empty bracket reads {duration(run.ceilings.bracket_ns)}, not subtracted"


def _protocol(run: Run) -> str:
    if not run.method:
        return ""
    name = run.method.protocol + (" (CACHE-WARM)" if run.method.protocol == "hot" else "")
    return f"{name}: {run.method.description}" if run.method.description else name


def _baseline(run: Run) -> str:
    if run.imported_from:
        names = {row.labels["baseline"] for row in run.results if "baseline" in row.labels}
        return f"{', '.join(sorted(names))}, with speedups as published" if names else ""
    timed = [row for row in run.results if row.time_ns is not None]
    if chosen := sorted({baseline_of(row) for row in run.results} - {REFERENCE}):
        return _chosen_baseline(chosen, timed)
    if timed and all(row.implementation != REFERENCE for row in timed):
        return "none: the reference was not timed on this device, so there are no speedups"
    return "reference, in the case's dtype, interleaved with each candidate"


def _chosen_baseline(names: list[str], timed: list[Row]) -> str:
    baselines = [row for row in timed if row.implementation == baseline_of(row) != REFERENCE]
    usual = {
        (row.op, row.case) for row in timed if speedup_of(row) and baseline_of(row) == REFERENCE
    }
    if not (baselines or usual):
        return f"none: {', '.join(names)} was not timed on this device, so there are no speedups"
    cases = {(row.op, row.case) for row in timed}
    without = cases - usual - {(row.op, row.case) for row in baselines}
    parts = [f"{', '.join(names)}, interleaved with each other implementation"]
    if usual:
        parts.append(f"on {count(len(usual), 'case')} the baseline is the reference instead")
    if without:
        parts.append(f"it was not timed on {count(len(without), 'case')}, so no speedups there")
    judged = any(row.status == "passed" for row in timed)
    return "; ".join([*parts, "the reference still judges the outputs"] if judged else parts)


def _coverage(run: Run) -> str:
    if run.imported_from or not any(row.interval_ns for row in run.results):
        return ""
    if any(row.interval_ns and "visits" not in row.labels for row in run.results):
        return "intervals are over consecutive samples, and so too narrow wherever those drift"
    return "intervals cover this run on this device; another run can differ by more"


def _drift(run: Run) -> list[str]:
    moved = [float(row.labels["drift"]) for row in run.results if "drift" in row.labels]
    if not moved or run.imported_from:
        return []
    return [
        f"The device's own speed moved during this run, by up to {max(moved):.0%}, in "
        f"{count(len(moved), 'row')}. Speedups are timed in turns, and so suffer less than times."
    ]


def _ceilings(run: Run) -> str:
    if not run.ceilings:
        return ""
    memory = [f"{name} {bandwidth(rate)}" for name, rate in run.ceilings.bytes_per_s.items()]
    rates = run.ceilings.flops_per_s if any(row.flops_per_call for row in run.results) else {}
    matrix = [f"{name} {throughput(rate)}" for name, rate in rates.items()]
    launch = [f"launch {duration(run.ceilings.launch_ns)}"] if run.ceilings.launch_ns else []
    return ", ".join(memory + matrix + launch)


def _commit(run: Run) -> str:
    if not run.commit:
        return ""
    when = f", run on {run.started_at:%Y-%m-%d at %H:%M} UTC" if run.started_at else ""
    return f"{run.commit[:12]}{' with uncommitted changes' if run.dirty else ''}{when}"


def _host_bound(run: Run) -> list[str]:
    if run.environment.device.is_cpu or not run.method or run.method.protocol == "host":
        return []
    found: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in run.results:
        # A call that waits for the device takes longer than it by definition.
        waits = "host_sync" in row.warnings
        if row.host_ns and row.time_ns and row.host_ns > row.time_ns and not waits:
            found[row.implementation].append((row.host_ns, row.time_ns))
    lines = []
    for name, times in found.items():
        host_ns, device_ns = max(times, key=lambda pair: pair[0] / pair[1])
        lines.append(
            f"{name}: host time per call exceeds device time on {count(len(times), 'case')} "
            f"(at worst {duration(host_ns)} against {duration(device_ns)}). "
            "Called from a Python loop, it would leave the device waiting."
        )
    return lines


def _missing_shards(run: Run) -> list[str]:
    shards = {part.shard for part in run.stored_runs if part.shard}
    lines = []
    for total in sorted({total for _, total in shards}):
        have = sorted(index for index, of in shards if of == total)
        if len(have) < total:
            listed = ", ".join(f"{index}/{total}" for index in have)
            lines.append(f"This is only part of a run: shard {listed}.")
    return lines


def _unfinished(run: Run) -> list[str]:
    return [
        f"{part.path or 'The run'} is unfinished, so rows are missing. --resume does the rest."
        for part in run.stored_runs
        if not part.complete
    ]

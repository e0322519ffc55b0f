"""One shard of a night: its run, its comparison, and another look at earlier regressions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kbench.analysis.verdicts import is_right
from kbench.drive.nightly import commands
from kbench.drive.nightly.night import RECORDED, REQUEST, STATUS, Night, Status, unused
from kbench.drive.nightly.regressions import Regression, found_by
from kbench.errors import InputError, MachineError
from kbench.folders import COMPARISON, INDEX, UNFINISHED
from kbench.model.comparison import Comparison
from kbench.model.options import Shard
from kbench.model.outcome import was_lost_with_device
from kbench.model.rows import Run
from kbench.store.comparisons import load_comparison
from kbench.store.files import explained, write_output
from kbench.store.git import Repository
from kbench.store.reader import load
from kbench.text import at_most

_ROWS_SHOWN = 5


@dataclass(frozen=True)
class Request:
    """What to measure, in the words of `kbench run` and `kbench compare`."""

    repository: Repository
    commit: str
    base: str | None  # This commit replaces the last night's.
    cases: Sequence[str]
    flags: Sequence[str]  # Both commands get these, and the filters.
    filters: Sequence[str]  # These are --case and --impl.
    run_flags: Sequence[str]
    compare_flags: Sequence[str]
    can_filter: bool  # The name of any row works as a filter.


def measure(night: Night, request: Request, shard: Shard) -> Status:
    """Measure what an interrupted attempt at the same request has not measured already."""
    with night.shard_lock(shard[0]) as lock, explained(night.work, MachineError):
        return _ShardJob(night, request, shard, lock).measure()


class _ShardJob:
    def __init__(self, night: Night, request: Request, shard: Shard, lock: int) -> None:
        self._night, self._request, self._lock = night, request, lock
        self._folder, self._shards = night.shard(shard[0]), shard[1]
        self._share = [*request.filters, f"--shard={shard[0]}/{shard[1]}"]
        self._status = Status(commit=request.commit)
        self._comparisons: dict[str, Comparison] = {}

    def measure(self) -> Status:
        standing, status = self._night.standing(), self._status
        base = self._request.base or self._night.last_commit()
        self._begin(base)
        if run := self._run():
            if self._request.base or self._is_worth_comparing(base, run):
                status.covered = self._compare(str(base))
            else:
                status.covered = True
            right = {row.key for row in run.results if is_right(row)}
            for good in dict.fromkeys(each.good for each in standing if each.key in right):
                self._look_again([r for r in standing if r.good == good and r.key in right])
        write_output(self._folder / STATUS, status.model_dump_json(indent=2))
        return status

    def _begin(self, base: str | None) -> None:
        asked, path = self._request, self._folder / REQUEST
        words = [*asked.cases, *asked.flags, *asked.run_flags, *asked.compare_flags, *self._share]
        text = json.dumps(
            {"commit": asked.commit, "base": base, "shards": self._shards, "arguments": words}
        )
        same = path.is_file() and path.read_bytes() == text.encode()
        if not same or (self._folder / RECORDED).exists():
            _set_aside(self._folder)
        (self._folder / STATUS).unlink(missing_ok=True)
        write_output(path, text)

    def _kbench(
        self, command: str, flags: Sequence[str], arguments: Sequence[str], out: Path, resume: bool
    ) -> commands.Finished:
        words = [command, *self._request.flags, *flags, f"--out={out}"]
        if resume:
            done = self._aloud([*words, "--resume", "--", *arguments])
            if done.code != InputError.exit_code:  # That is how it refuses to resume.
                return done
        _set_aside(out)
        return self._aloud([*words, "--", *arguments])

    def _aloud(self, words: Sequence[str]) -> commands.Finished:
        done = commands.run_aloud(words, self._lock)
        self._status.notes += done.deaths
        return done

    def _run(self) -> Run | None:
        out, flags = self._folder / "run", [*self._request.run_flags, *self._share]
        done = self._kbench("run", flags, self._request.cases, out, (out / INDEX).is_file())
        # Python exits 1 after a crash too, which leaves no finished run.
        run = load(out) if done.code in (0, 1) and (out / INDEX).is_file() else None
        if run is None or not run.complete:
            self._command_failed("run", done)
            return None
        if names := [
            " ".join(r.key) for r in run.results if r.failed and not was_lost_with_device(r.reason)
        ]:
            self._status.fail(1, f"A kernel failed. See {'; '.join(at_most(names, _ROWS_SHOWN))}.")
        elif done.code:
            self._status.fail(3, "A row was lost with its device.")
        return run

    def _command_failed(self, command: str, done: commands.Finished) -> None:
        problem = f"kbench {command} exited {done.code}: {done.error}"
        self._status.fail(2 if done.code == 2 else 3, problem)

    def _is_worth_comparing(self, last: str | None, run: Run) -> bool:
        status = self._status
        if last is None:
            status.notes.append("There is no baseline yet, so nothing was compared.")
        elif self._request.repository.commit(last) is None:
            status.fail(
                3,
                f"The last night's commit {last[:10]} is not in this clone, so nothing was "
                "compared. It is a shallow clone, or its history was rewritten.",
            )
        elif last == status.commit and not run.dirty:
            status.notes.append("The commit is the last night's, so there was nothing to compare.")
        else:
            return True
        return False

    def _comparison(self, base: str, name: str, filters: Sequence[str]) -> Comparison | None:
        out, asked = self._folder / name, self._request
        # A finished comparison does not say what was in a working tree that had changes.
        if (out / COMPARISON).is_file() and (
            load_comparison(out).head.dirty or asked.repository.is_dirty()
        ):
            _set_aside(out)
        if not (out / COMPARISON).is_file():
            flags, arguments = [*asked.compare_flags, *filters], [base, ".", *asked.cases]
            done = self._kbench("compare", flags, arguments, out, (out / UNFINISHED).is_file())
            if not (out / COMPARISON).is_file():
                self._command_failed("compare", done)
                return None
        self._comparisons[base] = load_comparison(out)
        return self._comparisons[base]

    def _compare(self, base: str) -> bool:
        """Return whether the baseline may move past this shard's code."""
        status = self._status
        if (comparison := self._comparison(base, "comparison", self._share)) is None:
            return False
        status.found += found_by(comparison, self._night.name, self._request.repository)
        if comparison.exit_code == 1:
            status.fail(1, f"A kernel is slower than at {base[:10]}, or broken since.")
        skipped, unrun = _not_run(comparison)
        if skipped:
            status.notes.append(f"Changed, but skipped in a whole shard: {skipped}.")
        if unrun:
            status.fail(3, f"Code could not be run for the comparison with {base[:10]}: {unrun}.")
        elif comparison.exit_code == 3:  # Every case of this shard may be new, for example.
            status.notes.append(f"No row of a shard could be compared with {base[:10]}.")
        return not unrun

    def _look_again(self, regressions: list[Regression]) -> None:
        """Compare rows with the one commit at which they were last good."""
        good, status = regressions[0].good, self._status
        if self._request.repository.commit(good) is None:
            status.fail(3, f"{good[:10]} is not in this clone, so a regression was not rechecked.")
            return
        own = {f for r in regressions for f in (f"--case={r.case}", f"--impl={r.implementation}")}
        filters = sorted(own) if self._request.can_filter else self._share
        comparison = self._comparisons.get(good) or self._comparison(
            good, f"recheck-{good[:10]}", filters
        )
        if comparison is None:
            return
        # A row that broke, and is right again, has not been timed against that commit before.
        mended = {each.key: each for each in regressions if each.speedup is None}
        found = found_by(comparison, self._night.name, self._request.repository)
        slower = [each for each in found if each.key in mended and each.speedup]
        status.found += slower
        status.cleared += [mended[each.key] for each in slower]
        status.cleared += [each for each in regressions if each.is_cleared_by(comparison)]


def _not_run(comparison: Comparison) -> tuple[str, str]:
    """The changed implementations that were skipped, and those with a row that may hide a fault.

    The first may be for another backend, or for another shard's cases. A row that fails on both
    sides is among the second: it may well pass in `kbench run`, which sees what git ignores.
    """
    skipped: set[str] = set()
    unrun: set[str] = set()
    for row in comparison.unjudged:
        ran = row.head and row.head.status != "skipped"
        (unrun if ran else skipped).add(f"{row.op} {row.implementation}")
    return ", ".join(sorted(skipped)), ", ".join(sorted(unrun))


def _set_aside(folder: Path) -> None:
    if folder.exists():
        folder.rename(unused(folder))

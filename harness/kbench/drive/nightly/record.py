"""The end of a night: keeping its shards, its verdict and summary, and moving the baseline."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from kbench.drive.nightly import commands
from kbench.drive.nightly.keeping import keep_shards
from kbench.drive.nightly.night import RECORDED, STATUS, Night, Status
from kbench.drive.nightly.regressions import Regression, describe
from kbench.errors import InputError, KbenchError, MachineError
from kbench.store.files import explained, write_output
from kbench.store.git import Repository
from kbench.store.reader import load

_Keys = set[tuple[str, str, str]]


@dataclass(frozen=True)
class Judging:
    history_flags: Sequence[str]
    baseline: str | None  # The history is pinned to this run or commit, which accepts its times.
    escape: Callable[[str], str]  # It makes text safe in Markdown.


def record(night: Night, shards: int, judging: Judging) -> Status:
    """Return the whole night's status. The caller holds the results' lock."""
    indices = range(1, shards + 1)
    with contextlib.ExitStack() as stack:
        for index in indices:
            stack.enter_context(night.shard_lock(index))
        stack.enter_context(explained(night.results, MachineError))
        standing = night.standing()
        keep_shards(night, shards)
        whole, rows = _join(night, shards)
        standing = _still_standing(night, standing, whole, judging.baseline)
        # A row that tonight's options left out fails nothing, but is not forgotten.
        for line in describe(each for each in standing if each.key in rows):
            whole.fail(1, line)
        if not whole.covered:
            whole.notes.append("This night is incomplete, so the baseline stays where it was.")
        sections = _sections(night, judging.history_flags, whole)
        night.leave_standing(standing)
        verdict = verdict_text(night, whole, judging.escape)
        write_output(night.kept("summaries"), "\n\n".join([verdict, *sections]) + "\n")
        if whole.covered:
            write_output(night.kept("commits"), f"{whole.commit}\n")
        for index in indices:
            if (night.shard(index) / STATUS).is_file():
                (night.shard(index) / RECORDED).touch()
    return whole


def verdict_text(night: Night, whole: Status, escape: Callable[[str], str]) -> str:
    title = f"# Nightly {night.name} on {night.backend}: {'failed' if whole.problems else 'passed'}"
    return "\n".join([title, "", *(f"- {escape(line)}" for line in whole.problems + whole.notes)])


def _join(night: Night, shards: int) -> tuple[Status, _Keys]:
    """The shards' statuses as one, and the rows that they ran."""
    whole = Status(commit="", covered=True)
    rows: _Keys = set()
    for index in range(1, shards + 1):
        folder, label = night.shard(index), f"Shard {index}/{shards}"
        status = _read_status(folder)
        # `kbench history` and `kbench report` go on without a damaged run, but a night must not.
        if (folder / "run").exists():
            try:
                rows |= {row.key for row in load(night.kept("runs") / folder.name).results}
            except InputError as error:
                status.fail(3, f"Its run cannot be read: {error}")
        for problem in status.problems:
            whole.fail(status.exit_code, f"{label}: {problem}")
        whole.notes += [note for note in status.notes if note not in whole.notes]
        whole.found += status.found
        whole.cleared += status.cleared
        whole.commit = whole.commit or status.commit
        # Otherwise a change to a missed shard's kernels would never be compared.
        whole.covered &= status.covered and status.commit == whole.commit
    return whole, rows


def _read_status(folder: Path) -> Status:
    try:
        return Status.model_validate_json((folder / STATUS).read_bytes())
    except (FileNotFoundError, ValidationError):
        return Status(commit="", problems=["It did not finish."], exit_code=3)


def _still_standing(
    night: Night, earlier: list[Regression], whole: Status, baseline: str | None
) -> list[Regression]:
    standing = {(each.key, each.good): each for each in earlier if each not in whole.cleared}
    for each in whole.found:
        standing.setdefault((each.key, each.good), each)
    for name in dict.fromkeys(each.night for each in whole.cleared):
        if all(each.night != name for each in standing.values()):
            whole.notes.append(f"The regression that night {name} found is gone.")
    left = list(standing.values())
    return _unaccepted(night, left, baseline) if baseline else left


def _unaccepted(night: Night, standing: list[Regression], baseline: str) -> list[Regression]:
    runs = night.kept("runs").parent.resolve()
    for place in ((runs / baseline).resolve(), Path(baseline).resolve()):
        if place.is_dir() and runs in place.parents:
            return [each for each in standing if each.night > place.relative_to(runs).parts[0]]
    with contextlib.suppress(KbenchError):  # A night may be recorded outside the repository.
        repository = Repository.around(Path.cwd())
        if commit := repository.commit(baseline):
            return [each for each in standing if not each.is_accepted_at(commit, repository)]
    return standing


def _sections(night: Night, history_flags: Sequence[str], whole: Status) -> list[str]:
    """The comparisons, the history and the run, in Markdown. It adds their problems to `whole`."""
    runs, comparisons = night.kept("runs"), night.kept("comparisons")
    wanted: list[tuple[str, Sequence[str], Path]] = []
    if comparisons.exists():
        wanted += [("report", (), comparisons)]
    if runs.exists():
        wanted += [("history", history_flags, runs.parent), ("report", (), runs)]
    sections = []
    for command, flags, folder in wanted:
        done = commands.run_quietly([command, *flags, "--format=markdown", "--", str(folder)])
        if done.code == 1 and done.output:
            whole.fail(1, "The history shows a kernel that stands regressed or broken.")
        elif done.code:
            whole.fail(3, f"kbench {command} exited {done.code}: {done.error}")
        sections.append(done.output.rstrip())
    return sections

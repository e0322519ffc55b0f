"""One night of benchmarks: `measure` each shard, then `record` them all. nightly.mk runs this.

The results folder holds KIND/BACKEND/NIGHT, where KIND is runs, comparisons, summaries or commits.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
from pydantic import BaseModel

import kbench

_STATUS = "status.json"
_KBENCH = (sys.executable, "-m", "kbench")


class Status(BaseModel):
    """What a shard leaves for `record`, which may run on another machine."""

    commit: str
    problems: list[str] = []  # any of these makes the night red
    notes: list[str] = []
    covered: bool = False  # it was measured, and compared if there was anything to compare with


@dataclass(frozen=True)
class Night:
    backend: str
    name: str
    results: Path
    work: Path

    def kept(self, kind: str) -> Path:
        return self.results / kind / self.backend / self.name

    def shard(self, index: int) -> Path:
        return self.work / self.backend / self.name / f"shard-{index}"

    def last_commit(self) -> str | None:
        """Of the latest earlier night, so that a repeated night keeps its baseline."""
        earlier = [path for path in self.kept("commits").parent.glob("*") if path.name < self.name]
        return max(earlier).read_text().strip() if earlier else None


def _file_name(context: click.Context, option: click.Parameter, value: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", value):
        raise click.BadParameter(f"{value!r} is not made of letters, digits, dots and dashes")
    return value


@click.group()
@click.option("--backend", required=True, callback=_file_name)
@click.option("--night", required=True, callback=_file_name, help="Names must sort by time.")
@click.option("--results", required=True, type=click.Path(path_type=Path))
@click.option("--work", required=True, type=click.Path(path_type=Path))
@click.pass_context
def main(context: click.Context, backend: str, night: str, results: Path, work: Path) -> None:
    context.obj = Night(backend, night, results, work)


@main.command()
@click.option("--shard", type=click.IntRange(min=1), required=True)
@click.option("--shards", type=click.IntRange(min=1), required=True)
@click.option("--base", default="", help="In place of the last night's commit.")
@click.option("--compare-options", default="")
@click.argument("arguments", nargs=-1, required=True)
@click.pass_obj
def measure(
    night: Night,
    shard: int,
    shards: int,
    base: str,
    compare_options: str,
    arguments: tuple[str, ...],
) -> None:
    """Run one shard and compare it. ARGUMENTS go to both `kbench run` and `kbench compare`."""
    commit = _commit("HEAD")
    if commit is None:
        raise click.UsageError("run this in a git repository that has a commit")
    folder = night.shard(shard)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    status = Status(commit=commit)
    arguments = (*arguments, "--backend", night.backend, "--shard", f"{shard}/{shards}")
    if _run(status, folder / "run", arguments):
        changed = kbench.load(folder / "run").dirty
        if base := base or _baseline(status, night.last_commit(), changed):
            options = (*arguments, *shlex.split(compare_options))
            status.covered = _compare(status, folder / "comparison", base, options)
        else:
            status.covered = True
    (folder / _STATUS).write_text(status.model_dump_json(indent=2))
    for line in status.notes + status.problems:
        click.echo(line, err=True)
    sys.exit(1 if status.problems else 0)


def _run(status: Status, out: Path, arguments: tuple[str, ...]) -> bool:
    code, error = _kbench_aloud("run", *arguments, "--out", str(out))
    # Python exits 1 after a crash too, which leaves no finished run.
    if code not in (0, 1) or not (out / "run.json").is_file() or not kbench.load(out).complete:
        status.problems.append(f"`kbench run` exited {code}: {error}")
        return False
    if code:
        status.problems.append("A kernel failed.")
    return True


def _baseline(status: Status, last: str | None, changed: bool) -> str:
    if last is None:
        status.notes.append("There is no baseline yet, so nothing was compared.")
    elif _commit(last) is None:
        status.problems.append(
            f"The last night's commit {last[:10]} is not in this clone, so nothing was compared. "
            "It is a shallow clone, or its history was rewritten."
        )
    elif last == status.commit and not changed:
        status.notes.append("The commit is the last night's, so there was nothing to compare.")
    else:
        return last
    return ""


def _compare(status: Status, out: Path, base: str, arguments: tuple[str, ...]) -> bool:
    code, error = _kbench_aloud("compare", base, ".", *arguments, "--out", str(out))
    if not (out / "comparison.json").is_file():
        status.problems.append(f"`kbench compare` exited {code}: {error}")
        return False
    if code == 1:
        status.problems.append(f"A kernel is slower than at {base[:10]}, or broken since.")
    # Exit 1 outranks exit 3, so only the rows tell whether all the code was run.
    skipped, names = _not_run(out / "comparison.json")
    if skipped:
        status.notes.append(f"Changed, but skipped in a whole shard: {', '.join(skipped)}.")
    if names:
        status.problems.append(
            f"Code could not be run for the comparison with {base[:10]}: {', '.join(names)}."
        )
        return False
    if code not in (0, 1):  # every case of this shard is new or skipped, for example
        status.notes.append(f"No row of a shard could be compared with {base[:10]}.")
    return True


def _not_run(comparison: Path) -> tuple[list[str], list[str]]:
    """The changed implementations that were skipped, and those with a row that may hide a fault.

    The first may be for another backend, or for another shard's cases. A row that fails on both
    sides is among the second: it may well pass in `kbench run`, which sees what git ignores.
    """
    skipped: set[str] = set()
    unrun: set[str] = set()
    for row in json.loads(comparison.read_bytes())["results"]:
        status = row["head"]["status"] if row["head"] else "skipped"
        fails = status not in ("passed", "checked", "skipped")
        if row["verdict"] != "broken" and (row["not_run"] or fails):
            (skipped if status == "skipped" else unrun).add(f"{row['op']} {row['implementation']}")
    return sorted(skipped), sorted(unrun)


@main.command()
@click.option("--shards", type=click.IntRange(min=1), required=True)
@click.option("--history-options", default="")
@click.pass_obj
def record(night: Night, shards: int, history_options: str) -> None:
    """Copy the shards into the results folder, and write the night's summary."""
    statuses = [_keep(night, index) for index in range(1, shards + 1)]
    problems = [
        f"Shard {index}/{shards}: {problem}"
        for index, status in enumerate(statuses, 1)
        for problem in (status.problems if status else ["It did not finish."])
    ]
    problems += _unreadable(night, shards)
    notes = list(dict.fromkeys(note for status in statuses if status for note in status.notes))
    # Or a change to a missed shard's kernels would never be compared.
    commits = {status.commit if status and status.covered else None for status in statuses}
    if len(commits) == 1 and (commit := commits.pop()):
        _write(night.kept("commits"), f"{commit}\n")
    else:
        notes.append("This night is incomplete, so the baseline stays where it was.")
    sections = list(_sections(night, shlex.split(history_options), problems))
    title = f"# Nightly {night.name} on {night.backend}: {'failed' if problems else 'passed'}"
    verdict = "\n".join([title, "", *(f"- {line}" for line in problems + notes)])
    summary = Path(f"{night.kept('summaries')}.md")
    _write(summary, "\n\n".join([verdict, *sections]))
    click.echo(f"{verdict}\n\nThe whole summary is in {summary}")
    sys.exit(1 if problems else 0)


def _keep(night: Night, index: int) -> Status | None:
    folder = night.shard(index)
    run, comparison = (night.kept(kind) / folder.name for kind in ("runs", "comparisons"))
    for earlier in (run, comparison):
        shutil.rmtree(earlier, ignore_errors=True)
    if (folder / "run" / "run.json").is_file():
        shutil.copytree(folder / "run", run)
    if (verdicts := folder / "comparison" / "comparison.json").is_file():
        _write(comparison / verdicts.name, verdicts.read_text())
    path = folder / _STATUS
    return Status.model_validate_json(path.read_bytes()) if path.is_file() else None


def _unreadable(night: Night, shards: int) -> Iterator[str]:
    """`kbench history` and `kbench report` go on without a damaged run, but a night must not."""
    for index in range(1, shards + 1):
        run = night.kept("runs") / night.shard(index).name
        if night.shard(index).joinpath("run").exists():
            try:
                kbench.load(run)
            except kbench.InputError as error:
                yield f"Shard {index}/{shards}: Its run cannot be read: {error}"


def _sections(night: Night, history_options: list[str], problems: list[str]) -> Iterator[str]:
    """The comparisons, the history and the run, in Markdown. Adds to `problems`."""
    runs, comparisons = night.kept("runs"), night.kept("comparisons")
    commands = [["report", str(comparisons)]] if any(comparisons.glob("*")) else []
    if any(runs.glob("*")):
        commands += [["history", str(runs.parent), *history_options], ["report", str(runs)]]
    for command in commands:
        done = subprocess.run(
            [*_KBENCH, *command, "--format", "markdown"], capture_output=True, text=True
        )
        if done.returncode == 1 and done.stdout:
            problems.append("The history shows a kernel that stands regressed or broken.")
        elif done.returncode:
            error = _last_error(done.stderr.splitlines())
            problems.append(f"`kbench {command[0]}` exited {done.returncode}: {error}")
        yield done.stdout


def _kbench_aloud(*arguments: str) -> tuple[int, str]:
    """The exit code and the error. All output goes to the log as it comes."""
    lines = []
    with subprocess.Popen([*_KBENCH, *arguments], stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            click.echo(line, err=True, nl=False)
            lines.append(line.strip())
    return process.returncode, _last_error(lines)


def _last_error(lines: list[str]) -> str:
    errors = [line for line in lines if line.lower().startswith("error: ")]
    return errors[-1].partition(" ")[2] if errors else "see the log"


def _commit(name: str) -> str | None:
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


if __name__ == "__main__":
    main()

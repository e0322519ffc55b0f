"""What a night makes of each comparison. Nothing is timed: the commands' results are given."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from kbench.cli.nightly import command
from kbench.drive.nightly import commands
from kbench.errors import InputError
from kbench.model.comparison import ComparedRow, Comparison, Revision
from kbench.model.rows import Row, Source
from kbench.store.comparisons import save_comparison
from kbench.store.reader import load
from tests.compare.nightly import store_times
from tests.nightly.project import RESULTS, WORK, baselines, new_project, summary


class Nights:
    """A repository in which `verdicts` gives the rows of a comparison with each commit."""

    def __init__(self, folder, monkeypatch):
        self.repo, self.verdicts, self.asked = new_project(folder), {}, []
        monkeypatch.chdir(folder)
        monkeypatch.setattr(commands, "run_aloud", self._answer)
        monkeypatch.setattr(commands, "run_quietly", lambda _: commands.Finished(0, ""))

    def run(self, name, *more):
        words = ["cases", "--backend=cpu", f"--night={name}", *more]
        return CliRunner().invoke(command, words, catch_exceptions=False)

    def _answer(self, words, _lock):
        self.asked.append(words)
        out = Path(next(word for word in words if word.startswith("--out="))[6:])
        if words[0] == "run":
            if "--resume" not in words:
                store_times(out, {"vec": 1e4})
            return commands.Finished(0, "")
        base, head = words[words.index("--") + 1], self.repo.git("rev-parse", "HEAD")
        op = load(out.parent / "run").results[0].op
        rows = tuple(replace(row, op=op) for row in self.verdicts[base])
        comparison = Comparison(Revision(base, base), Revision(".", head), 3, True, rows)
        save_comparison(comparison, out)
        return commands.Finished(comparison.exit_code, "")


@pytest.fixture
def nights(tmp_path, monkeypatch):
    return Nights(tmp_path, monkeypatch)


def row(verdict, status="passed", **more):
    base, head = (Row("vec", "reference", status, sources=(Source("k.py", n),)) for n in "ab")
    return ComparedRow("vec", "reference", "", verdict, base=base, head=head, **more)


SKIPPED = row("incomparable", "skipped")
NOT_RUN = row("incomparable", not_run=True)
SLOWER = row("slower", speedup=0.8)
UNRUN = "Code could not be run for the comparison with {}: "


@pytest.mark.parametrize(
    ("rows", "code", "moves", "line"),
    [
        ([SKIPPED], 0, True, "No row of a shard could be compared with {}."),
        ([row("incomparable", "skipped", not_run=True)], 0, True, "skipped in a whole shard: "),
        ([NOT_RUN], 3, False, UNRUN),
        ([SLOWER, NOT_RUN], 1, False, UNRUN),
        ([row("same"), row("incomparable", "compile_error")], 3, False, UNRUN),
        ([row("broken", "incorrect_numerical")], 1, True, "slower than at {}, or broken since."),
    ],
)
def test_only_code_that_was_not_run_holds_the_baseline(nights, rows, code, moves, line):
    last = nights.repo.commit()
    nights.repo.commit()
    nights.repo.write({f"{RESULTS}/commits/cpu/night-1": last})
    nights.verdicts[last] = rows
    for step in ("--shard=1/1", "--record"):
        done = nights.run("night-2", step)
        assert done.exit_code == code, done.output
        assert line.format(last[:10]) in done.output
    assert ("night-2" in baselines(nights.repo)) == moves


@pytest.mark.parametrize(
    ("again", "accept", "code"),
    [
        (SLOWER, None, 1),
        (row("inconclusive", speedup=0.9, interval=(0.7, 1.1)), None, 1),
        (row("inconclusive", speedup=1.0, interval=(0.9, 1.1)), None, 0),
        (row("same", speedup=1.0), None, 0),
        (SLOWER, "night-1", 1),
        (SLOWER, "night-2", 0),
        (SLOWER, "good", 1),
        (SLOWER, "bad", 0),
    ],
)
def test_a_regression_stands_until_it_is_gone_or_accepted(nights, again, accept, code):
    commits = {"good": nights.repo.commit()}
    assert nights.run("night-1").exit_code == 0
    commits["bad"] = nights.repo.commit()
    nights.verdicts = {commits["good"]: [SLOWER], commits["bad"]: [row("same")]}
    assert nights.run("night-2").exit_code == 1
    nights.repo.commit()
    nights.verdicts[commits["good"]] = [again]
    flags = ["--history-baseline", commits.get(accept, accept)] if accept else []
    assert nights.run("night-3", *flags).exit_code == code
    assert (f"came with {commits['bad'][:10]}" in summary(nights.repo, "night-3")) == bool(code)
    assert nights.run("night-4").exit_code == code


@pytest.mark.parametrize(
    "mistake",
    [
        "missing.yaml",
        "--preset=missing",
        "--backend=cdua",
        "--backend=",
        "--base=missing",
        "--night=../up",
        "--threshold=-1",
        "--history-baseline=abcdef",
        "--compare-options=--treshold 5",
        "--history-options='",
    ],
)
def test_a_mistake_in_the_command_records_nothing(nights, mistake):
    done = CliRunner().invoke(command, ["cases", "--backend=cpu", mistake])
    assert getattr(done.exception, "exit_code", done.exit_code) == 2
    assert not (nights.repo.root / "kbench-runs").exists()


def test_flags_reach_both_commands_and_output_leaves_the_tree_clean(nights):
    last = nights.repo.commit({".gitignore": None})
    nights.verdicts[last] = [row("same")]
    flags = ["--device=1", "--set=n=4,8", "--impl=mine", "--protocol=hot"]
    assert nights.run("night-1", *flags, "--base=HEAD", "--results=r", "--work=w").exit_code == 0
    assert [(words[0], set(flags) - set(words)) for words in nights.asked] == [
        ("run", set()),
        ("compare", set()),
    ]
    assert nights.repo.git("status", "--porcelain") == ""


def test_recording_can_stop_at_any_rename_and_lose_nothing(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(real):
        def rename(*paths):
            if next(renames) == fatal:
                raise Killed
            return real(*paths)

        return rename

    for fatal in itertools.count():
        nights, renames = Nights(tmp_path / str(fatal), monkeypatch), itertools.count()
        assert nights.run("night-1").exit_code == 0
        before = baselines(nights.repo)
        nights.repo.commit()
        assert nights.run("night-1", "--shard=1/1").exit_code == 0
        with monkeypatch.context() as patch:
            for name in ("rename", "replace"):
                patch.setattr(Path, name, dying(getattr(Path, name)))
            try:
                nights.run("night-1", "--record")
                break
            except Killed:
                assert baselines(nights.repo) == before
        nights.verdicts[before["night-1"]] = [row("same")]
        assert nights.run("night-2").exit_code == 0
        results = nights.repo.root / RESULTS
        assert load(results / "runs/cpu/night-1").complete
        assert len(list((nights.repo.root / WORK).glob("cpu/night-1/*/run/run.json"))) == 2
    assert fatal >= 7


def test_a_baseline_that_history_lost_fails_one_night_only(nights):
    nights.repo.write({f"{RESULTS}/commits/cpu/night-1": "1" * 40})
    assert nights.run("night-2").exit_code == 3
    assert "1111111111 is not in this clone" in summary(nights.repo, "night-2")
    assert nights.run("night-3").exit_code == 0
    assert "The commit is the last night's" in summary(nights.repo, "night-3")


def test_a_commit_that_breaks_a_case_file_gets_a_red_night(nights, monkeypatch):
    nights.repo.commit({"cases/double.yaml": "cases: ["})
    monkeypatch.setattr(commands, "run_aloud", lambda *_: commands.Finished(2, "bad <yaml>"))
    assert nights.run("night-1").exit_code == 2
    assert "kbench run exited 2: bad &lt;yaml&gt;" in summary(nights.repo, "night-1")


def test_recording_fewer_shards_than_were_planned_moves_no_baseline(nights):
    assert nights.run("night-1", "--shard=1/2").exit_code == 0
    with pytest.raises(InputError, match="measured with --shards 2, not 1"):
        nights.run("night-1", "--record", "--shards=1")
    done = nights.run("night-1", "--record")
    assert (done.exit_code, baselines(nights.repo)) == (3, {})
    assert "Shard 2/2: It did not finish." in done.output

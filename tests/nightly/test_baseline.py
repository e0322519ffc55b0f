"""What a night makes of each comparison. Nothing is timed: the commands' results are given."""

import importlib.util
from pathlib import Path

import pytest
from click.testing import CliRunner

from kbench.model.comparison import ComparedRow, Comparison, Revision
from kbench.model.rows import Row
from kbench.store.comparisons import save_comparison
from tests.compare.nightly import store_times
from tests.compare.repository import Repo
from tests.support import ROOT


def row(verdict, status, **more):
    side = Row("vec", "mine", status)
    return ComparedRow("vec", "mine", "double", verdict, base=side, head=side, **more)


SKIPPED = row("incomparable", "skipped")
NOT_RUN = row("incomparable", "passed", not_run=True)
UNRUN = "Code could not be run for the comparison with {}: double mine."


@pytest.mark.parametrize(
    ("rows", "code", "moves", "line"),
    [
        ([SKIPPED], 0, True, "No row of a shard could be compared with {}."),
        ([row("incomparable", "skipped", not_run=True)], 0, True, "in a whole shard: double mine."),
        ([NOT_RUN], 1, False, UNRUN),
        ([row("slower", "passed"), NOT_RUN], 1, False, UNRUN),
        ([row("same", "passed"), row("incomparable", "compile_error")], 1, False, UNRUN),
        ([row("broken", "incorrect_numerical")], 1, True, "slower than at {}, or broken since."),
    ],
)
def test_only_code_that_was_not_run_holds_the_baseline(
    tmp_path, monkeypatch, rows, code, moves, line
):
    spec = importlib.util.spec_from_file_location("nightly", ROOT / "scripts" / "nightly.py")
    spec.loader.exec_module(nightly := importlib.util.module_from_spec(spec))
    comparison = Comparison(Revision("a"), Revision("."), 3, interleaved=True, results=tuple(rows))

    def kbench(command, *arguments):
        out = Path(arguments[-1])
        if command == "run":
            store_times(out, {"vec": 1e4})
            return 0, ""
        out.mkdir()
        save_comparison(comparison, out)
        return comparison.exit_code, ""

    monkeypatch.setattr(nightly, "_kbench_aloud", kbench)
    monkeypatch.setattr(nightly, "_sections", lambda *_: ())
    repo = Repo(tmp_path)
    last = repo.commit()
    repo.commit({"kernel.py": ""})
    repo.write({"results/commits/cpu/night-1": last})
    monkeypatch.chdir(tmp_path)

    night = ["--backend=cpu", "--night=night-2", "--results=results", "--work=work"]
    for step in (["measure", "--shard=1", "cases"], ["record"]):
        done = CliRunner().invoke(nightly.main, [*night, *step, "--shards=1"])
        assert done.exit_code == code, done.output
        assert line.format(last[:10]) in done.output
    assert (tmp_path / "results/commits/cpu/night-2").exists() == moves

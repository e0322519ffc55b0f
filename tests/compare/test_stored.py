import json
from dataclasses import replace

import pytest

from kbench.api import compare
from kbench.errors import InputError
from kbench.model.outcome import KernelReport, Outcome
from kbench.store.comparisons import load_comparison
from tests.compare.nightly import store_times
from tests.records.samples import COLD, CPU, GPU, passed
from tests.support import kbench, rows

WRONG = Outcome("incorrect_numerical", "3 of 8 differ\nat [2]")
SKIPPED = Outcome("skipped", "too wide")
CHANGES = {
    "slow": (1e4, 1.3e4, "slower"),
    "quick": (1e4, 0.5e4, "faster"),
    "little": (1e4, 1.05e4, "same"),
    "borderline": (1e4, 1.095e4, "inconclusive"),
    "wrong": (1e4, WRONG, "broken"),
    "newly skipped": (1e4, SKIPPED, "broken"),
    "mended": (WRONG, 1e4, "fixed"),
    "always wrong": (WRONG, WRONG, "incomparable"),
    "new": (None, 1e4, "added"),
    "gone": (1e4, None, "removed"),
}


def compiled(time_ns, registers, spill_bytes):
    report = KernelReport("k", "sm_90", "ptxas", registers=registers, spill_bytes=spill_bytes)
    return passed(time_ns, kernels=(report,))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return [
        store_times(
            folder / name,
            {k: v[side] for k, v in CHANGES.items() if v[side]},
            side,
            code=f"def reference(x):\n    return x + {side}\n",
        )
        for side, name in enumerate("ab")
    ]


def test_every_verdict_worst_first(runs, tmp_path):
    result = kbench("compare", "--runs", *runs, "--json", "--out", tmp_path / "out")
    assert result.returncode == 1, result.stderr
    found = {row["case"]: row for row in rows(result)}
    assert {name: row["verdict"] for name, row in found.items()} == {
        name: verdict for name, (*_, verdict) in CHANGES.items()
    }
    assert [row["verdict"] for row in rows(result)][:3] == ["broken", "broken", "slower"]
    low, high = found["quick"]["interval"]
    assert low < found["quick"]["speedup"] == pytest.approx(2) and high > 2
    assert found["wrong"]["speedup"] is None
    saved = load_comparison(tmp_path / "out").to_json()
    assert json.loads(json.dumps(saved)) == json.loads(result.stdout)


def test_the_table_says_why_its_threshold_is_higher(runs):
    table = kbench("compare", "--runs", *runs).stdout
    assert "the threshold is 10%" in table
    assert "not interleaved" in table
    assert "Geometric mean of 4 speedups: 1.076×" in " ".join(table.split())
    assert "incorrect_numerical: 3 of 8 differ" in table


def test_the_threshold_can_be_set(runs):
    found = {row.case: row.verdict for row in compare(*runs, runs=True, threshold=40).results}
    assert (found["slow"], found["quick"]) == ("same", "faster")


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"environment": CPU}, "hardware product"),
        ({"method": replace(COLD, protocol="hot")}, "protocol cold -> hot"),
        ({"sizes": {"a": 7}}, "workload differs"),
    ],
)
def test_other_conditions_are_incomparable_by_name(tmp_path, changes, field):
    base = store_times(tmp_path / "a", {"a": 1e4})
    comparison = compare(base, store_times(tmp_path / "b", {"a": 3e4}, **changes), runs=True)
    [row] = comparison.results
    assert (row.verdict, row.speedup, comparison.exit_code) == ("incomparable", None, 3)
    assert field in row.reason


def test_shards_renamed_cases_and_a_new_driver(tmp_path):
    base = store_times(tmp_path / "a", {"x": 1e4, "old": 2e4}, sizes={"old": 5})
    newer = replace(GPU, device=replace(GPU.device, driver="590.0"))
    store_times(tmp_path / "b/1", {"x": 1e4}, shard=(1, 2), environment=newer)
    store_times(tmp_path / "b/2", {"new": 2e4}, sizes={"new": 5}, shard=(2, 2), environment=newer)
    comparison = compare(base, tmp_path / "b", runs=True)
    assert {row.case: row.verdict for row in comparison.results} == {"x": "same", "new": "same"}
    assert any("driver 580.1 -> 590.0" in note for note in comparison.notes)


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_compile_figures_stand_beside_a_changed_time(tmp_path, form):
    name = "a|b<i>" + "-long" * 25
    base = store_times(tmp_path / "a", {name: compiled(1e4, 64, 0)})
    head = store_times(tmp_path / "b", {name: compiled(2e4, 255, 96)})
    text = kbench("compare", "--runs", base, head, "--format", form).stdout
    text = text.replace("&gt;", ">")
    assert "registers 64 -> 255; spill bytes 0 -> 96" in text
    if form == "table":
        assert max(map(len, text.splitlines())) <= 100
    else:
        assert "| a\\|b&lt;i>" in text


@pytest.mark.parametrize("extra", [{"cases": ["sdpa"]}, {"build": "make"}, {"protocol": "hot"}])
def test_options_that_need_a_device_are_refused(runs, extra):
    with pytest.raises(InputError, match="--runs"):
        compare(*runs, runs=True, **extra)


def test_stored_runs_need_no_torch(runs):
    result = kbench("compare", "--runs", *runs, env={"PYTHONPROFILEIMPORTTIME": "1"}, cold=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "kbench.analysis.stored" in imported
    assert "torch" not in imported

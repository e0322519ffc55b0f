"""What the first release stored still opens, with the same figures.

Never edit or regenerate `stored` or `loaded.json`. Commit e5fd117 wrote `stored` while it ran
`first/program.py`, but for `interrupted`, which is a run of that commit's that was killed.
`loaded.json` holds the rows that its own `kbench.load` gave.
"""

import csv
import json
from pathlib import Path

import pytest

import kbench as api
from tests.support import kbench, rows

HERE = Path(__file__).parent
STORED = HERE / "stored"
LOADED_THEN = json.loads((HERE / "loaded.json").read_text())


@pytest.mark.parametrize("name", LOADED_THEN)
def test_a_run_has_the_rows_that_it_had(name):
    loaded = api.load(STORED / name).results
    now = [[r.case, r.implementation, r.status, r.median_ns, r.speedup] for r in loaded]
    assert now == LOADED_THEN[name]


def test_every_run_is_valid():
    result = kbench("validate", *(STORED / name for name in LOADED_THEN))
    assert result.returncode == 0, result.stderr


def test_its_bundle_is_refused_with_the_remedy():
    """That release left out an axis's expression, without which KernelIndex refuses a bundle."""
    result = kbench("validate", STORED / "bundle.yaml")
    assert result.returncode == 2
    assert "export the stored run again" in result.stderr


def test_the_comparison_keeps_its_verdicts():
    then = json.loads((STORED / "comparison/comparison.json").read_text())["results"]
    result = kbench("report", STORED / "comparison", "--format", "csv")
    assert result.returncode == 0, result.stderr
    now = csv.DictReader(result.stdout.splitlines())
    assert [(row["implementation"], row["verdict"]) for row in now] == [
        (row["implementation"], row["verdict"]) for row in then
    ]


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_one_report_shows_them_all(form):
    result = kbench("report", STORED, "--format", form)
    assert result.returncode == 0, result.stderr
    assert all(word in result.stdout for word in ("in_blocks", "broken", "incorrect_numerical"))


def test_the_sides_of_the_comparison_are_compared_again():
    sides = STORED / "comparison/base", STORED / "comparison/head"
    result = kbench("compare", "--runs", *sides, "--json")
    assert result.returncode == 1, result.stderr
    assert {row["implementation"]: row["verdict"] for row in rows(result)}["in_blocks"] == "broken"


def test_history_has_the_shards_times():
    series = rows(kbench("history", STORED / "shards", "--json"))
    assert {(s["case"], s["implementation"]): s["points"][0]["median_ns"] for s in series} == {
        (case, implementation): median
        for case, implementation, _, median, _ in LOADED_THEN["shards"]
    }


def test_a_new_export_is_valid(tmp_path):
    bundle = tmp_path / "bundle.yaml"
    assert kbench("export", STORED / "run", STORED / "shards", "--out", bundle).returncode == 0
    result = kbench("validate", bundle)
    assert result.returncode == 0, result.stderr

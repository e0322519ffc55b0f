"""The whole command, on kernels whose best configuration is planted."""

import textwrap

import pytest
import yaml

from kbench.model.rows import Row
from kbench.model.tuning import TunedRow, Tuning
from kbench.report.tune import to_paste
from kbench.spec.load import load_cases
from tests.support import kbench, rows

KERNELS = """
    import os, time

    def reference(x):
        return x * 2

    def planted(x, BLOCK=64):
        if BLOCK == 512:
            os.abort()
        if BLOCK == 1024:
            raise NotImplementedError("too wide")
        time.sleep({32: 0.03, 64: 0.015, 128: 0.002, 256: 0}[BLOCK])
        return x if BLOCK == 256 else x * 2

    def settled(x, pause):
        time.sleep(pause)
        return x * 2

    def bad_default(x, factor):
        return x * factor

    def lucky(x, cheat):
        # Fast only in the process that first ran it, which is the search's.
        first = os.path.join(os.path.dirname(__file__), "first")
        if cheat and not os.path.exists(first):
            with open(first, "w") as file:
                file.write(str(os.getpid()))
        with open(first if cheat else __file__) as file:
            is_first = file.read() == str(os.getpid())
        time.sleep(0 if is_first else 0.02 if cheat else 0.004)
        return x * 2
"""
CASES = """
    reference: k.py:reference
    candidates:
      planted:
        source: k.py:planted
        tunableSpace: {BLOCK: [32, 64, 128, 256, 512, 1024], UNUSED: [1]}
      settled: {source: k.py:settled, tunables: {pause: 0}, tunableSpace: {pause: [0, 0.02]}}
      bad_default: {source: k.py:bad_default, tunables: {factor: 3}, tunableSpace: {factor: [3, 2]}}
      lucky: {source: k.py:lucky, tunables: {cheat: false}, tunableSpace: {cheat: [true]}}
      plain: k.py:reference
    cases:
      - name: vec
        inputs: {x: {shape: [64], dtype: float32, dist: normal, seed: 1}}
        outputs: {out: {dtype: float32}}
"""


@pytest.fixture
def tune(tmp_path):
    (tmp_path / "k.py").write_text(textwrap.dedent(KERNELS))
    (tmp_path / "op.yaml").write_text(textwrap.dedent(CASES))
    fixed = ("--backend", "cpu", "--protocol", "hot", "--budget", 600)
    return lambda *options: kbench("tune", "op.yaml", *fixed, *options, cwd=tmp_path)


def test_the_planted_best_is_found_and_a_faster_wrong_one_rejected(tune):
    result = tune("--impl", "planted")
    assert result.returncode == 0, result.stdout + result.stderr
    assert yaml.safe_load(result.stdout.splitlines()[-1]) == {"tunables": {"BLOCK": 128}}
    assert "tried 6 of 6 configurations, 2 rejected, 1 skipped" in result.stdout
    assert "rejected {BLOCK: 256}: incorrect_numerical" in result.stdout
    assert "SIGABRT" in result.stdout


def test_only_a_confirmed_gain_replaces_a_default_that_works(tune):
    result = tune("--impl", "settled", "--impl", "lucky", "--impl", "bad_default", "--json")
    found = {row["implementation"]: row for row in rows(result)}
    assert {name: (row["verdict"], row["tunables"]) for name, row in found.items()} == {
        "settled": ("kept", {"pause": 0}),
        "lucky": ("kept", {"cheat": False}),
        "bad_default": ("fixed", {"factor": 2}),
    }
    assert found["lucky"]["trials"][0]["speedup"] > 1
    assert result.returncode == 1


def test_the_budget_ends_the_search(tune):
    [row] = rows(tune("--impl", "settled", "--budget", 0.001, "--json"))
    assert (len(row["trials"]), row["space_size"]) == (1, 2)


@pytest.mark.parametrize(
    ("options", "word"), [(("--impl", "plain"), "tunableSpace"), (("--budget", 0), "--budget")]
)
def test_nothing_to_search_is_an_error(tune, options, word):
    result = tune(*options)
    assert result.returncode == 2
    assert word in result.stderr


def test_what_is_pasted_loads_as_it_was_tuned(tmp_path):
    tunables = {"A": True, "B": "wide", "C": [1, 2], "D": 1e-8, "E": None, "F": "a - b", "G": "8"}
    row = TunedRow("op", "vec", "k", "tuned", Row("vec", "k", "passed"), tunables=tunables)
    *_, pasted = to_paste(Tuning("cpu", "cold", (row,)))
    (tmp_path / "k.py").write_text("")
    (tmp_path / "op.yaml").write_text(f"{textwrap.dedent(CASES)}    {pasted}\n")
    assert load_cases([tmp_path / "op.yaml"])[0].candidates[-1].tunables == tunables

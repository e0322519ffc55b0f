"""A language that kbench does not ship, added by one file and an entry point."""

import json

import pytest

from kbench import load
from tests.support import kbench, plugins, rows
from tests.toy import by_name, write_op

KERNELS = """
def doubles(x, xp):
    assert type(x) is xp.ndarray
    return xp.add(x, x)

def triples(x):
    return 3 * x

def overwrites(x):
    x += x
    return x.copy()
"""


@pytest.fixture
def installed(tmp_path):
    numpy = "tests.seams.numpy_language:NumpyLanguage"
    return plugins(tmp_path / "site", "kbench._languages", numpy=numpy, broken="no_such_module:X")


def op(folder, *functions):
    named = [f"{name}: double.py:{name}@numpy" for name in functions]
    return write_op(folder, KERNELS, [*named, "other: double.py:good@broken"])


def test_it_is_checked_timed_and_stored_with_its_compilers_report(installed, tmp_path):
    file, out = op(tmp_path, "doubles", "triples", "overwrites"), tmp_path / "run"
    found = by_name(rows(kbench("run", file, "--out", out, "--json", env=installed)))
    assert {name: row["status"] for name, row in found.items()} == {
        "reference": "passed",
        "doubles": "passed",
        "triples": "incorrect_numerical",
        "overwrites": "policy_violation",
        "other": "skipped",
    }
    assert "no_such_module:X does not import" in found["other"]["reason"]
    row = load(out).results[1]
    assert (row.language, [kernel.name for kernel in row.kernels]) == ("numpy", ["doubles"])
    assert kbench("validate", out, file, env=installed).returncode == 0


def test_it_compiles_for_a_target_of_its_own(installed, tmp_path):
    options = "--target", "sm_90", "--out", tmp_path / "out"
    result = kbench("compile", op(tmp_path, "triples"), *options, env=installed)
    assert result.returncode == 3
    assert "nothing was compiled for sm_90: no_such_module:X does not import" in result.stderr
    assert "triples for cpython, by CPython" in result.stdout
    row, _ = json.loads((tmp_path / "out/compile.json").read_text())["results"]
    assert "BINARY_OP" in (tmp_path / "out" / row["kernels"][0]["listing"]).read_text()


def test_without_its_package_the_name_is_a_mistake(tmp_path):
    result = kbench("list", op(tmp_path, "doubles"))
    assert result.returncode == 2 and "unknown language 'numpy'" in result.stderr

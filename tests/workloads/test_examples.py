"""Each example runs, as its first line says."""

import runpy

import pytest

from tests.support import ROOT, kbench, rows

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("name", ["backward", "prepacked", "paged_attention", "top_k"])
def test_a_case_file(name, tmp_path):
    assert kbench("validate", EXAMPLES / name).returncode == 0
    found = rows(kbench("run", EXAMPLES / name, "--out", tmp_path, "--json"))
    assert len(found) > 1 and {row["status"] for row in found} == {"passed"}
    assert not any("weak_case" in row["warnings"] for row in found)


def test_the_notebook(capsys):
    runpy.run_path(str(EXAMPLES / "notebook.py"))
    printed = capsys.readouterr().out
    assert printed.count("2 passed.") == 2
    assert "no_weight incorrect_numerical None None" in printed

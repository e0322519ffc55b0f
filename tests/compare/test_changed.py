"""`compare --changed`. The kernels hide their files' names, so only running them tells."""

import json

import pytest

import kbench as api
from kbench.store.comparisons import load_comparison
from tests.compare.kernels import QUICKLY, REFERENCE, case_file, kernel, telling
from tests.compare.repository import Repo
from tests.support import kbench, rows

KERNELS = {
    "lazy": telling("__import__('helper').FACTOR"),
    "reads": telling("open('scale' + '.cl').read()"),
    "data": telling("open('.config/fac' + 'tor').read()"),
    "header": telling("2", top="__import__('source')"),
    "program": telling("os.popen('sh make' + '.sh').read()", top="import os"),
    "built": telling("__import__('generated').FACTOR"),
    "optional": telling("2", top="try:\n    __import__('extra')\nexcept ImportError:\n    pass"),
    "tuned": telling("factor").replace("(x)", "(x, factor)"),
    "idle": kernel(result="x * FACTOR", top="from steady import FACTOR"),
}


def files(factor):
    listed = {name: f"{name}.py:run" for name in KERNELS}
    listed["tuned"] = f"{{source: tuned.py:run, tunables: {{factor: {factor}}}}}"
    return {
        "op.yaml": case_file(**listed, absent="idle.py:run@cupy"),
        **dict.fromkeys(["helper.py", "template"], f"FACTOR = {factor}"),
        **dict.fromkeys(["scale.cl", ".config/factor", "include/b.h"], str(factor)),
        "make.sh": f"echo {factor}",
    }


def test_only_rows_that_use_a_changed_file_are_measured(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.write({f"{name}.py": text for name, text in KERNELS.items()})
    repo.write({"reference.py": REFERENCE, "steady.py": "FACTOR = 2", "extra.py": "F = 2"})
    repo.commit({**files(2), "source.py": "C = '#include <a.h>'", "include/a.h": '#include "b.h"'})
    repo.commit({**files(3), "extra.py": None})
    options = ("--changed", "--json", "--build", "cp template generated.py", "--out", "out")
    result = kbench("compare", "HEAD~", "HEAD", *QUICKLY, *options, cwd=repo.root)
    assert {row["implementation"] for row in rows(result)} == KERNELS.keys() - {"idle"}
    left_out = [row["implementation"] for row in json.loads(result.stdout)["left_out"]]
    assert left_out == ["reference", "idle", "absent"]
    assert len(load_comparison(repo.root / "out").left_out) == 3


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "repo")
    cases = case_file(k="k.py:run") + "        sweep: {n: [1, 2]}\n"
    by_case = kernel(result="x * int(open(f'{len(x)}.cl').read())")
    repo.commit({"op.yaml": cases, "reference.py": REFERENCE, "k.py": by_case})
    repo.commit({"1.cl": "2", "2.cl": "2"})
    return repo


def test_a_file_counts_only_for_the_cases_that_read_it(repo):
    repo.write({"1.cl": "3"})
    result = kbench("compare", "HEAD", ".", *QUICKLY, "--changed", "--json", cwd=repo.root)
    assert [(row["case"], row["verdict"]) for row in rows(result)] == [("vec[n=1]", "broken")]


def test_no_change_is_green_and_says_so(repo):
    repo.write({"README.md": "words", "op.yaml": (repo.root / "op.yaml").read_text() + "# words"})
    result = kbench("compare", "HEAD", ".", *QUICKLY, "--changed", cwd=repo.root)
    assert result.returncode == 0, result.stderr
    assert "Nothing that these cases load has changed: 4 rows left out." in result.stdout
    assert "same" not in result.stdout


def test_the_api_takes_resume(repo, monkeypatch):
    monkeypatch.chdir(repo.root)
    with pytest.raises(api.InputError, match="holds no comparison to resume"):
        api.compare("HEAD", ".", changed=True, resume=True, out="out")

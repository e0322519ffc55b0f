"""A comparison runs each side's own code, or else it is not green."""

import json
from dataclasses import replace
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from kbench.drive.compare.checkouts import check_out
from kbench.drive.compare.packages import with_own_packages
from kbench.model.comparison import ComparedRow, Comparison, Revision
from kbench.model.rows import Row
from kbench.report.comparison import comparison_sheet
from kbench.report.html.page import page
from kbench.report.markdown import sheet_markdown
from kbench.store.comparisons import StoredResults
from kbench.store.git import Repository
from tests.compare.kernels import QUICKLY, REFERENCE, case_file, kernel, telling
from tests.compare.repository import Repo
from tests.support import kbench, rows

EXTENSION = f"_C{EXTENSION_SUFFIXES[0]}"
FALLS_BACK = "try:\n    from . import _C\nexcept Exception:\n    pass\nFACTOR = 2"


def using(module):
    return telling("FACTOR", top=f"from {module} import FACTOR")


def install(site, files):
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)


def test_each_side_runs_its_own_copy_of_what_is_installed(tmp_path):
    repo, site = Repo(tmp_path / "repo"), tmp_path / "site-packages"
    right = dict.fromkeys(["mylib/__init__.py", "single.py", "space/part.py"], "FACTOR = 2")
    right |= {"native/__init__.py": FALLS_BACK, "dropped/__init__.py": "FACTOR = 2"}
    install(site, {**right, f"native/{EXTENSION}": ""})
    modules = {"a": "mylib", "b": "single", "c": "space.part", "d": "native", "e": "dropped"}
    repo.commit(
        {
            "op.yaml": case_file(**{name: f"{name}.py:run" for name in modules}),
            "reference.py": REFERENCE,
            **{f"{name}.py": using(module) for name, module in modules.items()},
            **{f"python/{name}": text for name, text in right.items()},
        }
    )
    repo.write({f"python/{name}": "FACTOR = 3" for name in list(right)[:3]})
    repo.write({"python/dropped/__init__.py": None, "build/lib/mylib/__init__.py": "FACTOR = 2"})
    repo.write({f"{name}.py": f"{using(module)}# edited" for name, module in modules.items()})
    options = (*QUICKLY, "--json", "--changed")
    result = kbench("compare", "HEAD", ".", *options, cwd=repo.root, env={"PYTHONPATH": str(site)})
    found = {row["implementation"]: row for row in rows(result)}
    for name in "abc":
        assert [found[name][side]["reason"] for side in ("base", "head")] == ["2", "3"]
    assert (found["d"]["verdict"], found["e"]["verdict"]) == ("incomparable", "broken")
    assert EXTENSION in found["d"]["reason"] and "--build" in found["d"]["reason"]
    assert "Each side ran its own mylib" in " ".join(json.loads(result.stdout)["notes"])


def test_only_the_source_of_an_installed_package_takes_its_place(tmp_path, monkeypatch):
    repo, site = Repo(tmp_path / "repo"), tmp_path / "site-packages"
    origin = json.dumps({"url": repo.root.as_uri(), "dir_info": {}})
    install(
        site,
        {
            **{f"other/{name}.py": "" for name in ("__init__", "a", "b")},
            "helper.py": "def theirs(): ...",
            "renamed/__init__.py": "",
            "renamed-1.dist-info/direct_url.json": origin,
            "renamed-1.dist-info/RECORD": "renamed/__init__.py,,\n",
        },
    )
    repo.commit({"tests/other/__init__.py": "", "tools/helper.py": "def ours(): ..."})
    monkeypatch.syspath_prepend(site)
    repository = Repository.around(repo.root)
    sides = (check_out(repository, repository.resolve("HEAD"), tmp_path / name) for name in "ab")
    _, head = with_own_packages(*sides)
    assert {name: package.copies for name, package in head.packages.items()} == {"renamed": ()}


def test_code_that_could_not_run_is_not_outvoted_by_rows_that_did(tmp_path):
    repo = Repo(tmp_path / "repo")
    names = {name: f"{name}.py:run" for name in ("k", "freed")}
    repo.commit(
        {
            "op.yaml": case_file(**names, edited="gpu.py:run@cupy", idle="idle.py:run@cupy"),
            "reference.py": "def reference(x:",
            ".gitignore": "_version.py",
            "mylib/__init__.py": "from ._version import FACTOR",
            "mylib/_version.py": "FACTOR = 2",
            "k.py": using("mylib"),
            "freed.py": using("mylib"),
            "idle.py": kernel(),
            "gpu.py": kernel(top="import launch"),
            "launch.py": "SOURCE = open('scale.cu').read()",
            "scale.cu": '#include "tile.cuh"',
            "tile.cuh": "// 8",
        }
    )
    repo.write({"k.py": using("mylib") + "# wrong\n", "freed.py": kernel(), "tile.cuh": "// 16"})
    repo.write({"reference.py": REFERENCE})
    result = kbench("compare", "HEAD", ".", *QUICKLY, "--json", cwd=repo.root)
    found = {row["implementation"]: row for row in rows(result)}
    assert (result.returncode, found["reference"]["verdict"]) == (3, "fixed")
    causes = dict(
        line.strip().split(": ", 1) for line in result.stderr.split("judged\n")[1].splitlines()
    )
    assert causes.keys() == {"k", "freed", "edited"}
    assert all("Git ignores mylib/_version.py" in causes[name] for name in ("k", "freed"))
    assert "ran in no case here" in causes["edited"]


def comparison(*results):
    return Comparison(Revision("a"), Revision("b"), 3, interleaved=True, results=results)


@pytest.mark.parametrize(("status", "code"), [("runtime_error", 3), ("skipped", 0), ("checked", 0)])
def test_a_row_that_fails_on_both_sides_is_never_green(status, code):
    side = Row("vec", "k", status)
    row = ComparedRow("vec", "k", "op", "incomparable", base=side, head=side)
    assert comparison(ComparedRow("vec", "reference", "op", "same", 1.0), row).exit_code == code


def test_each_implementation_has_its_own_mean():
    slow = ComparedRow("a", "k", "op", "slower", 0.2)
    found = comparison(
        ComparedRow("a", "reference", "op", "same", 1.0), slow, replace(slow, case="b", speedup=0.8)
    )
    document = found.to_json()
    means = [(m["implementation"], m["speedup"], m["rows"]) for m in document["geometric_means"]]
    assert means == [("k", pytest.approx(0.4), 2), ("reference", 1, 1)]
    assert document["geometric_mean"] == pytest.approx(0.16 ** (1 / 3))
    for text in (sheet_markdown(comparison_sheet(found)), page(StoredResults((found,)))):
        assert "k 0.400× (2 rows), reference 1.000× (1 row)" in text

"""The install recipe and the licence of an export."""

import json
import subprocess

import pytest

from kbench.model.outcome import SourceFile
from kbench.store.bundle import make_bundle
from kbench.store.digests import digest_of
from kbench.store.git import Repository, WorkTree
from tests.compare.repository import Repo
from tests.records.samples import COMMIT, make_case, passed, store
from tests.support import kbench

REMOTE = "https://example.org/a/b"


def implementations(bundle):
    return [entry["manifest"]["spec"] for entry in bundle["implementations"]]


def test_the_recipe_fetches_the_code_that_ran(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.git("remote", "add", "origin", "git@example.org:a/b.git")
    case = make_case(repo.root)
    commit = repo.commit()
    store(tmp_path / "run", [case], work_tree=Repository(repo.root).work_tree())
    repo.commit({"kernel.py": "# a later commit"})

    file = tmp_path / "bundle.json"
    result = kbench("export", tmp_path / "run", "--license", "mit or apache-2.0", "--out", file)
    assert result.stderr == f"Wrote 2 records to {file}\n"
    assert kbench("validate", file).stderr == ""
    spec = implementations(json.loads(file.read_text()))[0]
    assert spec["licensing"] == {"declared": "MIT OR Apache-2.0"}
    recipe = spec["buildVariants"][0]["install"]
    assert (recipe["repository"], recipe["commit"]) == (REMOTE, commit)
    command = recipe["command"].replace(REMOTE, str(repo.root))
    subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
    fetched = (tmp_path / "kernels" / spec["callable"]["path"]).read_bytes()
    assert digest_of(fetched) == spec["source"]["contentDigest"]


@pytest.mark.parametrize(
    ("helper", "dirty", "remote", "has_recipe"),
    [
        ("helper.py", False, REMOTE, True),
        ("helper.py", True, REMOTE, False),
        ("helper.py", False, None, False),
        ("ignored.py", False, REMOTE, False),
        ("../outside.py", False, REMOTE, False),
        ("site-packages/installed.py", False, REMOTE, False),
    ],
)
def test_no_recipe_is_made_up(tmp_path, helper, dirty, remote, has_recipe):
    repo = Repo(tmp_path / "repo")
    case = make_case(repo.root, candidates=())
    repo.write({".gitignore": "ignored.py", helper: "#"})
    paths = case.reference.path, (repo.root / helper).resolve()
    sources = tuple(SourceFile(path, digest_of(path.read_bytes()), 1) for path in paths)
    work_tree = WorkTree(repo.root, COMMIT, dirty, remote)
    run = store(tmp_path / "run", [case], lambda *_: passed(sources=sources), work_tree=work_tree)
    bundle = make_bundle([run])
    (spec,) = implementations(bundle.document)
    assert ("buildVariants" in spec, spec["licensing"]) == (has_recipe, {})
    assert any("no install recipe" in line for line in bundle.shortfalls) != has_recipe


@pytest.mark.parametrize(
    "licence", ["", "Apache 2", "MIT OR", "MIT; rm", " OR ".join(50 * ["MIT"])]
)
def test_a_licence_that_is_not_spdx_is_refused(licence, tmp_path):
    run = store(tmp_path / "run", [make_case(tmp_path)])
    result = kbench("export", run.path, "--license", licence)
    assert (result.returncode, result.stdout) == (2, "")
    assert "not an SPDX expression" in result.stderr


def test_long_and_odd_names_export_to_a_valid_bundle(tmp_path):
    cases = [make_case(tmp_path, f"a\0{n}", op=150 * "x", attrs={f"a{n}": 1}) for n in range(2)]
    run = store(tmp_path / "run", cases)
    assert kbench("export", run.path, "--out", tmp_path / "bundle.yaml").returncode == 0
    result = kbench("validate", tmp_path / "bundle.yaml")
    assert result.returncode == 0, result.stderr

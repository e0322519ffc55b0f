import pytest

from kbench.drive.compare.checkouts import check_out, link_surroundings
from kbench.drive.compare.pairings import make_plan
from kbench.errors import InputError
from kbench.model.options import Selection
from kbench.store.git import Repository
from tests.compare.kernels import REFERENCE, case_file, kernel
from tests.compare.repository import Repo

TUNED = case_file(k="{source: k.py:run, tunables: {BLOCK: 8}}")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "repo")
    repo.commit({"ops/op.yaml": TUNED, "ops/reference.py": REFERENCE, "ops/k.py": kernel()})
    monkeypatch.chdir(repo.root)
    return repo


def plan(repo, *paths, **selection):
    repository = Repository.around(repo.root)
    base, head = (
        check_out(repository, repository.resolve(label), repo.root.parent / name)
        for label, name in (("HEAD", "base"), (".", "head"))
    )
    for side in (base, head):
        link_surroundings(side)
    made = make_plan(paths, Selection(**selection), base, head)
    return {row.name: row for row in made.pairings}, made.notes, base, head


def test_each_side_has_its_own_source_on_heads_case(repo):
    moved = TUNED.replace("k.py", "moved.py").replace("8", "16").replace("n: 64", "n: 128")
    repo.write({"ops/op.yaml": moved, "ops/k.py": None, "ops/moved.py": kernel()})
    rows, _, base, head = plan(repo, "ops/op.yaml")
    row = rows["k"]
    assert (row.base.path, row.head.path) == (base.root / "ops/k.py", head.root / "ops/moved.py")
    assert (row.base.tunables, row.head.tunables) == ({"BLOCK": 8}, {"BLOCK": 16})
    assert row.case.inputs[0].shape == (128,)
    assert rows["reference"].base.path == base.root / "ops/reference.py"


def test_both_sides_take_a_point_of_a_list_in_set(repo):
    rows, *_ = plan(repo, "ops/op.yaml", variables={"n": "16,32"}, cases=("vec[n=32]",))
    assert (rows["k"].case.name, rows["k"].base.tunables) == ("vec[n=32]", {"BLOCK": 8})


def test_a_new_case_gets_bases_candidates_and_a_dropped_one_is_named(repo):
    repo.write({"ops/op.yaml": TUNED.replace("name: vec", "name: other")})
    rows, notes, *_ = plan(repo)
    assert (rows["k"].case.name, rows["k"].base.tunables) == ("other", {"BLOCK": 8})
    assert notes == ("ops/op.yaml no longer has these cases, which were not run: vec.",)


def test_a_case_file_that_moved_is_followed(repo):
    moved = TUNED.replace("k.py", "ops/k.py").replace("reference.py", "ops/reference.py")
    repo.write({"ops/op.yaml": None, "op.yaml": moved})
    assert plan(repo, "op.yaml")[0]["k"].base is not None


def test_absolute_paths_and_options_still_reach_each_copy(repo, monkeypatch):
    repo.commit({"extra.py": kernel()})
    monkeypatch.chdir(repo.root / "ops")
    rows, _, base, head = plan(repo, repo.root / "ops", candidates=("../extra.py:run",))
    assert rows["run"].base.path == base.root / "extra.py"
    assert rows["run"].head.path == head.root / "extra.py"


def test_impl_may_name_a_removed_candidate(repo):
    repo.write({"ops/op.yaml": case_file(other="k.py:run")})
    rows = plan(repo, impls=("k",))[0]
    assert (set(rows), rows["k"].head) == ({"reference", "k"}, None)


def test_a_broken_case_file_at_base_is_not_an_addition(repo):
    repo.commit({"ops/op.yaml": TUNED.replace("float32", "float31")})
    repo.write({"ops/op.yaml": TUNED})
    assert "float31" in plan(repo)[0]["k"].base_problem


def test_a_broken_case_file_at_head_is_named_as_the_user_knows_it(repo):
    repo.write({"ops/op.yaml": TUNED.replace("float32", "float31")})
    with pytest.raises(InputError, match=r"(?s)in the working tree:.*(?<!/)ops/op\.yaml:\d"):
        plan(repo)


@pytest.mark.parametrize("source", ["k.py", "moved.py"])
def test_a_renamed_case_file_without_an_op_is_followed(repo, source):
    repo.write({"ops/op.yaml": None, "ops/new.yaml": TUNED.replace("k.py", source)})
    repo.write({"ops/k.py": None, f"ops/{source}": kernel()})
    rows, notes, base, _ = plan(repo)
    assert (rows["k"].base.path, notes) == (base.root / "ops/k.py", ())


def test_a_case_file_like_none_that_is_gone_gets_a_hint(repo):
    other = case_file(j="k.py:other").replace("reference.py:reference", "k.py:truth")
    repo.write({"ops/op.yaml": None, "ops/new.yaml": other})
    rows, [note], *_ = plan(repo)
    assert rows["j"].base is None
    assert "`op: op`" in note


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [("cases:", "cases: # words", True), ("n: 64", "n: 65", False), ("seed: 1", "seed: 2", False)],
)
def test_a_row_knows_whether_its_case_changed(repo, old, new, same):
    repo.write({"ops/op.yaml": TUNED.replace(old, new)})
    assert plan(repo)[0]["k"].same_case is same

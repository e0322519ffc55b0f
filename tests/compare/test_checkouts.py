import pytest

from kbench.drive.compare.checkouts import build, check_out
from kbench.errors import InputError, MachineError
from kbench.store.git import Repository
from tests.compare.repository import Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my répo")


def copy_of(repo, name, tmp_path):
    repository = Repository.around(repo.root)
    return check_out(repository, repository.resolve(name), tmp_path / f"copy of {name}")


def files(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def test_commit_and_working_tree_are_copied_and_the_repository_is_untouched(repo, tmp_path):
    kept = {".gitignore": "*.so", ".gitattributes": "a.py export-ignore"}
    repo.git("config", "core.splitIndex", "true")
    repo.commit({**kept, "a.py": "1", "gone.py": "1", "staged.py": "1"})
    repo.write({"a.py": "stashed"})
    repo.git("stash")
    repo.write({"staged.py": "2"})
    repo.git("add", "staged.py")
    repo.write({"a.py": "2", "gone.py": None, "new/é.py": "2", "built.so": "2"})
    repo.write({"env/pyvenv.cfg": "", "env/lib/torch.py": ""})
    before = repo.fingerprint()

    commit, tree = copy_of(repo, "HEAD", tmp_path), copy_of(repo, ".", tmp_path)

    assert files(commit.root) == {**kept, "a.py": "1", "gone.py": "1", "staged.py": "1"}
    assert files(tree.root) == {**kept, "a.py": "2", "staged.py": "2", "new/é.py": "2"}
    assert (commit.revision.dirty, tree.revision.dirty) == (False, True)
    build(commit, "touch made")
    assert repo.fingerprint() == before


def test_a_sparse_checkout_and_a_hooks_environment_hide_nothing(repo, tmp_path, monkeypatch):
    repo.commit({"kept/a.py": "1", "hidden/b.py": "1"})
    repo.git("sparse-checkout", "set", "kept")
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.root / ".git/index"))
    monkeypatch.setenv("GIT_DIR", str(repo.root / ".git"))
    before = repo.fingerprint()
    checkout = copy_of(repo, "HEAD", tmp_path)
    assert set(files(checkout.root)) == {"kept/a.py", "hidden/b.py"}
    build(checkout, "git add --all")
    assert repo.fingerprint() == before


@pytest.mark.parametrize("name", ["HEAD", "."])
def test_links_stay_inside_the_copy_or_reach_the_same_outside_file(repo, tmp_path, name):
    (tmp_path / "outside.py").write_text("outside")
    (repo.root / "absolute.py").symlink_to(repo.root / "a.py")
    (repo.root / "escaping.py").symlink_to("../outside.py")
    repo.commit({"a.py": "1"})
    root = copy_of(repo, name, tmp_path).root
    repo.write({"a.py": "edited later"})
    assert files(root) == {"a.py": "1", "absolute.py": "1", "escaping.py": "outside"}


def test_submodules_are_at_the_commit_that_each_revision_pins(repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"k.py": "old"})
    repo.git("submodule", "add", library.root, "vendor/library")
    repo.commit()
    inner = Repo(repo.root / "vendor/library")
    inner.commit({"k.py": "new"})
    repo.commit()
    inner.write({"k.py": "edited"})

    for name, text in {"HEAD~1": "old", "HEAD": "new", ".": "edited"}.items():
        assert (copy_of(repo, name, tmp_path).root / "vendor/library/k.py").read_text() == text

    repo.git("update-index", "--cacheinfo", f"160000,{'1' * 40},vendor/library")
    repo.git("commit", "--message=pin a commit that was never fetched")
    with pytest.raises(InputError, match=f"fetch origin {'1' * 40}"):
        copy_of(repo, "main", tmp_path)
    repo.git("submodule", "deinit", "--force", "--all")
    assert copy_of(repo, "main~1", tmp_path).absent_submodules == ("vendor/library",)


def test_a_build_runs_in_the_copy_and_sees_its_tags(repo, tmp_path):
    repo.commit({"a.py": "1"})
    repo.git("tag", "v1")
    repo.commit({"a.py": "2"})
    checkout = copy_of(repo, "HEAD~1", tmp_path)
    build(checkout, "git describe --tags --dirty > version")
    assert (checkout.root / "version").read_text() == "v1\n"
    with pytest.raises(MachineError, match="build of HEAD~1 failed with status 7"):
        build(checkout, "exit 7")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("topic", "git fetch origin topic:topic"),
        ("origin/topic", "git fetch origin topic:refs/remotes/origin/topic"),
        ("0123abcd", "git fetch origin 0123abcd`"),
        ("release", "Did you mean origin/release"),
        ("HEAD~5", "holds 1 commit"),
        ("main..HEAD", "not a range"),
        ("--output=x", "unknown revision"),
    ],
)
def test_an_unknown_revision_says_what_to_do(repo, name, advice):
    repo.git("update-ref", "refs/remotes/origin/release", repo.commit())
    repo.git("remote", "add", "origin", "../elsewhere")
    with pytest.raises(InputError, match=advice):
        Repository(repo.root).resolve(name)


def test_a_folder_outside_git_is_refused(tmp_path):
    with pytest.raises(InputError, match="not in a git working tree"):
        Repository.around(tmp_path)

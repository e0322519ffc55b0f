"""Private copies of revisions, made without touching the user's checkout, index or .git."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kbench.errors import InputError, MachineError
from kbench.model.comparison import Checkout, Revision
from kbench.store.git import WORKING_TREE, GitError, Repository, git, names, plain_environment

_LINK, _SUBMODULE = "120000", "160000"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that goes whatever happens, even on a second Ctrl-C."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="kbench-", ignore_cleanup_errors=True)
    except OSError as error:
        raise MachineError(f"cannot make a temporary folder: {error}") from error
    try:
        yield Path(folder.name).resolve()
    finally:
        try:
            folder.cleanup()
        except BaseException:
            folder.cleanup()
            raise


def check_out(repository: Repository, revision: Revision, parent: Path) -> Checkout:
    """Copy a revision to the repository's own path, as if `parent` were the file system's root."""
    root = parent.joinpath(*repository.root.parts[1:])
    links: list[Path] = []
    absent: list[Path] = []
    try:
        root.mkdir(parents=True)
        if revision.label == WORKING_TREE:
            _copy_working_tree(repository.root, root, links)
        else:
            _copy_commit(repository.root, str(revision.commit), root, links, absent)
        for link in links:
            _retarget(link, root, repository.root)
    except OSError as error:
        raise MachineError(f"cannot check out {revision.label}: {error}") from error
    missing = tuple(str(path.relative_to(root)) for path in absent)
    return Checkout(revision, root, repository.root, missing)


def _copy_commit(
    source: Path, commit: str, target: Path, links: list[Path], absent: list[Path]
) -> None:
    # Use a private index, because `git archive` drops export-ignore files.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        git(source, "read-tree", commit, env=index)
        git(source, "checkout-index", "--all", "--force", f"--prefix={target}/", env=index)
        entries = names(git(source, "ls-files", "--stage", "-z", env=index))
    for entry in entries:
        details, name = entry.split("\t", 1)
        mode, pinned, _ = details.split()
        if mode == _LINK:
            links.append(target / name)
        elif mode == _SUBMODULE and not (source / name / ".git").exists():
            absent.append(target / name)
        elif mode == _SUBMODULE:
            _require_commit(source / name, pinned)
            _copy_commit(source / name, pinned, target / name, links, absent)


def _require_commit(submodule: Path, commit: str) -> None:
    if Repository(submodule).commit(commit) is None:
        raise InputError(
            f"the submodule {submodule} lacks commit {commit[:12]}. "
            f"Fetch it with `git -C {submodule} fetch origin {commit}`."
        )


def _copy_working_tree(source: Path, target: Path, links: list[Path]) -> None:
    """Copy tracked and untracked files now, so that later edits cannot reach a round."""
    tracked = names(git(source, "ls-files", "-z", "--cached"))
    untracked = names(git(source, "ls-files", "-z", "--others", "--exclude-standard"))
    # A virtual environment that nobody ignored is gigabytes, and is never loaded from the copy.
    skipped = tuple(n.removesuffix("pyvenv.cfg") for n in untracked if n.endswith("/pyvenv.cfg"))
    for name in {*tracked, *(name for name in untracked if not name.startswith(skipped))}:
        file, copy = source / name, target / name
        if file.is_symlink() or file.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy, follow_symlinks=False)
            if file.is_symlink():
                links.append(copy)
        elif (file / ".git").exists():
            _copy_working_tree(file, copy, links)


def _retarget(link: Path, root: Path, original: Path) -> None:
    """Aim a link as it is aimed in the user's checkout, but never back into that checkout."""
    if not link.is_symlink():
        return
    at_home = original / link.relative_to(root)
    aim = Path(os.path.normpath(at_home.parent / link.readlink()))
    if aim.is_relative_to(original):
        aim = root / aim.relative_to(original)
    link.unlink()
    link.symlink_to(aim)


def link_surroundings(checkout: Checkout) -> None:
    """Let `../other/kernel.py` reach from the copy what it reaches from the user's checkout.

    This comes after the build, so that two builds into `../build` cannot share that folder.
    """
    for real, mirror in zip(checkout.original.parents, checkout.root.parents, strict=False):
        with contextlib.suppress(OSError):
            for name in {entry.name for entry in real.iterdir()}:
                with contextlib.suppress(FileExistsError):
                    (mirror / name).symlink_to(real / name)


def build(checkout: Checkout, command: str) -> None:
    """Run the user's shell command at the checkout's root. Its output goes to standard error."""
    _share_git_objects(checkout)
    process = subprocess.Popen(
        command,
        shell=True,
        cwd=checkout.root,
        env=plain_environment(),
        stdin=subprocess.DEVNULL,
        stdout=2,
        start_new_session=True,
    )
    try:
        status = process.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # This also ends compilers that it started.
        process.wait()
    if status:
        raise MachineError(
            f"the build of {checkout.revision.label} failed with status {status}: {command}"
        )


def _share_git_objects(checkout: Checkout) -> None:
    """Give the copy a .git of its own that borrows objects, for builds that run `git describe`."""
    commit, root, original = checkout.revision.commit, checkout.root, checkout.original
    if commit is None:
        return
    with contextlib.suppress(GitError):
        common = original / git(original, "rev-parse", "--git-common-dir")
        hashing = git(original, "rev-parse", "--show-object-format")
        git(root, "init", "--quiet", "--template=", f"--object-format={hashing}")
        (root / ".git/objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
        if (common / "shallow").exists():
            shutil.copy(common / "shallow", root / ".git")
        git(root, "fetch", "--quiet", "--no-tags", original, "refs/tags/*:refs/tags/*")
        git(root, "update-ref", "--no-deref", "HEAD", commit)
        git(root, "read-tree", commit)

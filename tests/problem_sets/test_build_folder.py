"""A solution's build folder, which workers on several devices may use at once."""

import hashlib

from kbench.worker.problem_sets import extensions


def test_only_a_lock_that_no_living_worker_may_hold_is_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.setattr(extensions, "_parent", lambda: tmp_path)
    (solution := tmp_path / "solution.py").touch()
    lock = tmp_path / hashlib.sha256().hexdigest()[:16] / "kernel/lock"
    lock.parent.mkdir(parents=True)
    for is_in_use in (False, True):
        lock.touch()
        with extensions.own_build_folder(solution):
            assert lock.exists() == is_in_use

"""Caches, where the home folder cannot be written."""

import os
import tempfile
from types import SimpleNamespace

import pytest

from kbench.installation import cache_folder, spare_cache_folder
from kbench.plugins import Unavailable
from kbench.worker.caches import redirect_caches
from kbench_backends import opencl_devices


@pytest.fixture
def spare(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": os.devnull})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"kbench-cache-{os.getuid()}"


def settings():
    return {name: value for name, value in os.environ.items() if "PYTEST" not in name}


def test_caches_move_unless_the_user_placed_them(spare):
    os.environ["CUPY_CACHE_DIR"] = "mine"
    redirect_caches()
    assert settings() == {
        "HOME": os.devnull,
        "CUPY_CACHE_DIR": "mine",
        "POCL_CACHE_DIR": str(spare / "pocl"),
        "TRITON_CACHE_DIR": str(spare / "triton"),
        "TORCH_EXTENSIONS_DIR": str(spare / "torch_extensions"),
        "PYOPENCL_NO_CACHE": "1",
    }
    assert cache_folder() == spare


def test_a_home_that_can_be_written_is_left_as_it_is(spare, tmp_path):
    os.environ["HOME"] = str(tmp_path)
    redirect_caches()
    assert cache_folder() == tmp_path / ".cache/kbench"
    assert list(settings()) == ["HOME"] and not any(tmp_path.iterdir())


def test_a_folder_that_others_could_fill_is_not_used(spare, tmp_path):
    spare.symlink_to(tmp_path)
    assert spare_cache_folder() is None
    spare.unlink()
    spare.mkdir()
    spare.chmod(0o777)
    assert spare_cache_folder() is None


def test_pocl_without_a_device_is_not_called_a_missing_driver(monkeypatch):
    platform = SimpleNamespace(version="OpenCL 3.0 PoCL 3.0", get_devices=list)
    monkeypatch.setattr(opencl_devices.pocl, "pin_threads", lambda: None)
    monkeypatch.setattr("pyopencl.get_platforms", lambda: [platform])
    with pytest.raises(Unavailable, match="POCL_CACHE_DIR"):
        opencl_devices.devices()

"""The wheel, installed in a new virtual environment with only its required dependencies."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT

OFFLINE = ("--no-deps", "--no-index", "--quiet", "--disable-pip-version-check")


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *arguments, *OFFLINE]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def build_wheel(source, folder):
    pip("wheel", source, "--no-build-isolation", "--no-cache-dir", "--wheel-dir", folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


class Installation:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True)
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))

    def install(self, wheel):
        pip("--python", self.folder / "bin" / "python", "install", "--no-compile", wheel)

    def link_requirements(self, requirements):
        """From the tests' own environment, which spares a download of torch."""
        for requirement in map(Requirement, requirements or ()):
            if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
                continue
            found = distribution(requirement.name)
            names = {file.parts[0] for file in found.files} - {"..", "__pycache__"}
            missing = [name for name in names if not (self.packages / name).exists()]
            for name in missing:
                (self.packages / name).symlink_to(found.locate_file(name))
            if missing:
                self.link_requirements(found.requires)

    def kbench(self, *arguments):
        return subprocess.run(
            [self.folder / "bin" / "kbench", *arguments],
            cwd=self.folder,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            capture_output=True,
            text=True,
            timeout=600,
        )


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from what .dockerignore lets through, as the images build it."""
    context = tmp_path_factory.mktemp("context")
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!") and (ROOT / line[1:]).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / line[1:], context / line[1:], ignore=ignore)
        elif line.startswith("!"):
            shutil.copy(ROOT / line[1:], context)
    return build_wheel(context, tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def installed(wheel, tmp_path):
    installation = Installation(tmp_path / "venv")
    installation.install(wheel)
    (own,) = installation.packages.glob("kbench_gpu-*.dist-info")
    installation.link_requirements(Distribution.at(own).requires)
    return installation


@pytest.fixture
def with_example_backend(installed, tmp_path):
    installed.install(build_wheel(ROOT / "examples" / "backend", tmp_path / "example"))
    return installed


@pytest.fixture(scope="module")
def stock_python(tmp_path_factory):
    """What a PyTorch container has at the least. It has no pip."""
    installation = Installation(tmp_path_factory.mktemp("stock") / "venv")
    installation.link_requirements(["torch", "triton", "numpy", "pytest"])
    return installation.folder / "bin" / "python"

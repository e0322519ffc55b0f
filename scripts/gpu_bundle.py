"""`make gpu-bundle`: one folder that tests kbench on a machine with a GPU and no network."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

ROOT = Path(__file__).resolve().parents[1]
_LIMIT_BYTES = 40 << 20
_COPIED = ("benchmarks", "cases", "kernels", "tests")
# Whatever has torch has these too, in the releases that its torch was built for.
_WITH_TORCH = {"jinja2", "mpmath", "numpy", "torch"}
_ALSO = ("nvidia-ml-py", "pyopencl", "pytest")
_GLIBC = ("2014", "_2_17", "_2_24", "_2_27", "_2_28")
_MARK = "BUNDLE"  # a file by which a later build knows that it may replace the folder


def _pip(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "pip", *arguments, "--quiet", "--disable-pip-version-check"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"pip {arguments[0]} failed:\n{done.stderr}")


def _download(python: str, machine: str, bundle: Path) -> None:
    """Adds the wheels for one release of Python, and the list of them that `run` installs."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [each for each in project["dependencies"] if Requirement(each).name not in _WITH_TORCH]
    target = [f"--platform=manylinux{glibc}_{machine}" for glibc in _GLIBC]
    target += [f"--python-version={python}", "--only-binary=:all:"]
    with tempfile.TemporaryDirectory() as folder:
        _pip("download", *wanted, *_ALSO, *target, "--dest", folder)
        wheels = [
            wheel
            for wheel in sorted(Path(folder).iterdir())
            if parse_wheel_filename(wheel.name)[0] not in _WITH_TORCH
        ]
        for wheel in wheels:
            shutil.copy(wheel, bundle / "wheels")
    listed = "".join(f"{wheel.name}\n" for wheel in wheels)
    (bundle / "wheels" / f"python-{python}.txt").write_text(listed)


def _build(bundle: Path, pythons: list[str], machine: str) -> None:
    (wheels := bundle / "wheels").mkdir(parents=True)
    (bundle / _MARK).write_text("Made by `make gpu-bundle`. Start with: ./run self-test\n")
    _pip("wheel", ROOT, "--no-deps", "--no-build-isolation", "--wheel-dir", wheels)
    _pip("download", "pip", "--only-binary=:all:", "--dest", wheels)
    for python in pythons:
        _download(python, machine, bundle)
    for name in _COPIED:
        shutil.copytree(ROOT / name, bundle / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", bundle)
    shutil.copy(ROOT / "scripts/run-bundle.sh", bundle / "run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist/gpu-bundle")
    parser.add_argument("--python", nargs="+", default=["3.11", "3.12", "3.13", "3.14"])
    parser.add_argument("--machine", choices=("x86_64", "aarch64"), default="x86_64")
    options = parser.parse_args()
    bundle: Path = options.out
    if bundle.exists() and not (bundle / _MARK).is_file():
        parser.error(f"{bundle} exists and is not a bundle; name a new folder")
    if (bundle / "kbench-runs").exists():
        parser.error(f"{bundle} holds results in kbench-runs; move them, or name a new folder")
    shutil.rmtree(bundle, ignore_errors=True)
    _build(bundle, options.python, options.machine)
    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    print(f"{bundle}: {size / 2**20:.1f} MiB, for Python {', '.join(options.python)}")
    if size > _LIMIT_BYTES:
        sys.exit(f"that is over the limit of {_LIMIT_BYTES >> 20} MiB; name fewer with --python")


if __name__ == "__main__":
    main()

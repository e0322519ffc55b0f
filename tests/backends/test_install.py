"""scripts/install.sh, with stand-ins for nvidia-smi and pip."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("header", "capability", "index", "extra"),
    [
        ("CUDA Version: 13.0", "9.0", None, "cuda13"),
        ("CUDA UMD Version: 13.3", "10.0", None, "cuda13"),
        ("CUDA Version: 12.4", "9.0", "cu126", "cuda12"),
        ("CUDA Version: 12.8", "12.0", "cu128", "cuda12"),
    ],
)
def test_the_driver_decides_torch_and_the_extras(tmp_path, header, capability, index, extra):
    smi = f'[ $# = 0 ] && echo "| NVIDIA-SMI 580.1  {header} |" || echo {capability}'
    program(tmp_path / "nvidia-smi", smi)
    python = program(tmp_path / "python", '[ "$3" = install ] && echo "$@"')
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    output = subprocess.check_output([ROOT / "scripts/install.sh", python], env=env, text=True)
    _, torch, project = output.splitlines()
    assert torch.endswith(f"/whl/{index}" if index else "torch>=2.11,<2.14")
    chosen = set(project.partition("[")[2].rstrip("]").split(","))
    assert extra in chosen
    assert chosen <= EXTRAS.keys()


@pytest.mark.parametrize(("counted", "kept"), [(0, False), (2, True)])
def test_amd_smi_is_removed_if_it_makes_torch_miscount(tmp_path, counted, kept):
    (tmp_path / "amdsmi.py").touch()
    (tmp_path / "torch.py").write_text(
        f"class cuda:\n    device_count = lambda: {counted}\n"
        "class _C:\n    _cuda_getDeviceCount = lambda: 2\n"
    )
    body = f'[ "$1" = -c ] && exec {sys.executable} "$@"\necho "$@" >>{tmp_path}/pip'
    python = program(tmp_path / "python", body)
    script = (ROOT / "scripts/install.sh").read_text().replace("/dev/kfd", str(python))
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(tmp_path)}
    program(tmp_path / "nvidia-smi", "exit 1")
    output = subprocess.check_output(
        ["bash", "-c", script, "install.sh", python], env=env, text=True
    )
    assert ("uninstall" not in (tmp_path / "pip").read_text()) is kept
    assert ("miscount" not in output) is kept

"""`make gpu-bundle`, and its script in an environment that has only torch and its like."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

BUILD = sys.executable, ROOT / "scripts/gpu_bundle.py"


def build(folder):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    command = [*BUILD, "--out", folder, "--python", version]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_bundle_runs_each_job_with_nothing_else_installed(stock_python, tmp_path):
    built = build(tmp_path / "a bundle")
    assert built.returncode == 0, built.stderr
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*arguments, python=stock_python):
        env = kept | {"PYTHON": str(python)}
        command = [tmp_path / "a bundle/run", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    proof = run("self-test", "--backend", "cpu", "--json")
    assert proof.returncode == 0, proof.stdout + proof.stderr
    assert json.loads(proof.stdout)["passed"]

    listed = run("tests", "--collect-only", "-q")
    assert listed.returncode == 0, listed.stdout + listed.stderr
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "--collect-only", "-q"]
    ours = subprocess.check_output(command, cwd=ROOT, text=True)
    assert listed_tests(listed.stdout) == listed_tests(ours) != set()

    for job, words in (("tests", "torch sees no GPU"), ("benchmarks", "is not available")):
        refused = run(job)
        assert (refused.returncode, words in refused.stderr) == (3, True), refused.stderr
    assert "set PYTHON" in run("self-test", python=tmp_path / "absent").stderr
    assert run("everything").returncode == 2


def listed_tests(listing):
    return set(re.findall(r"^tests/\S+::.+$", listing, re.MULTILINE))


@pytest.mark.parametrize("files", [["notes.txt"], ["BUNDLE", "kbench-runs"]])
def test_a_folder_with_other_files_or_with_results_is_not_replaced(files, tmp_path):
    for name in files:
        (tmp_path / name).touch()
    assert build(tmp_path).returncode == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == files

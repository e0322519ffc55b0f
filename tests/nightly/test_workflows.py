import re
import subprocess

import pytest
import yaml

from tests.compare.repository import Repo
from tests.support import ROOT, kbench, need_program

WORKFLOWS = sorted((ROOT / ".github" / "workflows").glob("*.yml"))


@pytest.mark.parametrize("whose", ["ours", "a user's"])
def test_workflows_pass_actionlint_and_zizmor(whose, tmp_path):
    root = ROOT if whose == "ours" else Repo(tmp_path).root
    if root != ROOT:
        assert kbench("new", "--ci", "github", cwd=root).returncode == 0
    files = list(root.glob(".github/workflows/*.yml"))
    assert len(files) == 2
    for linter in (
        [need_program("actionlint"), f"-shellcheck={need_program('shellcheck')}"],
        [need_program("zizmor"), "--offline", "--strict-collection"],
    ):
        done = subprocess.run([*linter, *files], cwd=root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_scripts_pass_shellcheck():
    command = [need_program("shellcheck"), *ROOT.glob("scripts/*.sh")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_self_hosted_runners_get_no_forks_code_and_no_write_access():
    checked = 0
    for path in WORKFLOWS:
        workflow = yaml.safe_load(path.read_text())
        triggers = workflow[True]  # YAML reads the key `on` as a boolean
        for job in workflow["jobs"].values():
            if job["runs-on"] != "ubuntu-24.04":
                assert set(triggers) <= {"schedule", "workflow_dispatch"}
                assert job.get("permissions", workflow["permissions"]) == {"contents": "read"}
                checked += 1
    assert checked


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_the_make_targets_that_a_workflow_names_exist(path):
    targets = re.findall(r"run: make ([\w-]+)", path.read_text())
    for job in yaml.safe_load(path.read_text())["jobs"].values():
        targets += job.get("strategy", {}).get("matrix", {}).get("target", [])
    assert targets
    command = [need_program("make"), "--dry-run", "BACKEND=cuda", *targets]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

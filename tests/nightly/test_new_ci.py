"""The workflows of `kbench new --ci github`, with their shell steps run as a runner would."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from tests.compare.repository import Repo
from tests.nightly.project import clone, write_warm_python
from tests.support import kbench

NIGHTLY, PULL_REQUEST = "kbench-nightly.yml", "kbench-pull-request.yml"
# No noise reaches this threshold, and the planted regression is far beyond it.
VARIABLES = {
    "KBENCH_BACKEND": "cpu",
    "KBENCH_OPTIONS": "--preset smoke --protocol hot --threshold 400",
}
SLOW = "__import__('time').sleep(0.005)\n    return torch.add"


class Runner:
    """It stands in for GitHub's expressions and its three actions."""

    def __init__(self, folder):
        self.folder, self.jobs = folder, 0
        write_warm_python(folder / "bin")
        self.repo = Repo(folder / "repo")
        self.repo.git("clone", "--quiet", "--bare", ".", folder / "origin")
        self.root = folder / "origin"  # It is the origin of each job's clone.
        self.values = {f"vars.{name}": value for name, value in VARIABLES.items()}
        self.values["vars.KBENCH_NIGHTLY_OPTIONS"] = "--history-threshold 1e6"
        self.values["vars.KBENCH_COMMAND"] = str(folder / "bin/kbench")

    def push(self, files=None):
        commit = self.repo.commit(files)
        self.repo.git("push", "--quiet", self.root, "main")
        return commit

    def edit(self, old, new):
        return self.push({"op.py": (self.repo.root / "op.py").read_text().replace(old, new)})

    def run(self, name):
        """Return the first failed step's exit code, and the job summary."""
        workflow = yaml.safe_load((self.repo.root / ".github/workflows" / name).read_text())
        (summary := self.folder / "summary").write_text("")
        codes = [self._job(*job, workflow["env"], summary) for job in workflow["jobs"].items()]
        assert not any(codes[1:])
        return codes[0], summary.read_text()

    def _job(self, name, job, env, summary):
        self.jobs += 1
        root, code = clone(self, self.folder / f"job-{self.jobs}").root, 0
        for step in job["steps"]:
            if code and "always()" not in step.get("if", ""):
                continue
            if "run" in step:
                failed = self._step(step, root, {**env, "GITHUB_STEP_SUMMARY": summary})
                code = code or failed
            elif "upload-artifact" in step["uses"]:
                shutil.move(root / step["with"]["path"], self.folder / "artifact")
            elif "download-artifact" in step["uses"]:
                (root / step["with"]["path"]).parent.mkdir()
                shutil.move(self.folder / "artifact", root / step["with"]["path"])
        for key, value in job.get("outputs", {}).items():
            self.values[f"needs.{name}.outputs.{key}"] = self._expand(value)
        return code

    def _step(self, step, root, env):
        (outputs := self.folder / "outputs").write_text("")
        env = {**env, **step.get("env", {}), "GITHUB_OUTPUT": outputs, "RUNNER_TEMP": self.folder}
        env = {**os.environ, **{name: self._expand(value) for name, value in env.items()}}
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=root, env=env)
        for key, value in (line.split("=", 1) for line in outputs.read_text().splitlines()):
            self.values[f"steps.{step['id']}.outputs.{key}"] = value
        return done.returncode

    def _expand(self, text):
        def value(found):
            name, _, default = found[1].partition(" || ")
            return self.values.get(name, default.strip("'"))

        return re.sub(r"\$\{\{ (.*?) \}\}", value, str(text))


@pytest.fixture
def runner(tmp_path):
    runner = Runner(tmp_path)
    runner.push()
    for words in (["op"], ["--ci", "github"]):
        assert kbench("new", *words, cwd=runner.repo.root).returncode == 0
    runner.push()
    return runner


def test_five_nights_in_an_empty_repository(runner):
    for _ in range(2):
        code, text = runner.run(NIGHTLY)
        assert (code, "on cpu: passed" in text) == (0, True), text
    slow = runner.edit("return torch.add", SLOW)
    for _ in range(2):
        code, text = runner.run(NIGHTLY)
        assert (code, f"A regression came with {slow[:10]}" in text) == (1, True), text
    runner.edit("alpha=alpha)", "alpha=alpha + 1)")
    code, text = runner.run(NIGHTLY)
    assert (code, "A kernel failed." in text) == (1, True), text
    kept = runner.repo.git("-C", runner.root, "ls-tree", "-r", "--name-only", "nightly-results")
    for kind in ("summaries", "commits"):
        assert len(re.findall(f"^{kind}/cpu/", kept, re.MULTILINE)) == 5


def test_a_pull_request_gets_its_verdicts_in_the_summary(runner, capfd):
    code, text = runner.run(PULL_REQUEST)  # Its base has no case file.
    assert (code, "2 added" in text) == (0, True), text
    runner.edit("alpha=alpha)", "alpha=alpha + 1)")
    code, text = runner.run(PULL_REQUEST)
    assert (code, "1 broken" in text) == (1, True), text
    runner.values["vars.KBENCH_COMMAND"] = str(runner.folder / "missing")
    assert runner.run(PULL_REQUEST) == (3, "")
    assert "::error::Install kbench" in capfd.readouterr().out


def test_self_hosted_jobs_skip_forks_and_cannot_write(runner):
    folder = runner.repo.root / ".github/workflows"
    night, pull = (yaml.safe_load((folder / name).read_text()) for name in (NIGHTLY, PULL_REQUEST))
    assert set(night[True]) == {"schedule", "workflow_dispatch"}  # YAML reads `on` as a boolean.
    assert pull[True] == "pull_request"
    for job in pull["jobs"].values():
        assert job["if"] == "github.event.pull_request.head.repo.full_name == github.repository"
    for workflow in (night, pull):
        for job in (job for job in workflow["jobs"].values() if "self-hosted" in job["runs-on"]):
            assert job.get("permissions", workflow["permissions"]) == {"contents": "read"}


def test_nothing_is_written_if_any_file_exists(tmp_path):
    repo = Repo(tmp_path)
    repo.write({f".github/workflows/{PULL_REQUEST}": "mine", "sub/file": ""})
    before = repo.fingerprint()
    done = kbench("new", "op", "--ci", "github", cwd=tmp_path / "sub")
    assert (done.returncode, PULL_REQUEST in done.stderr) == (2, True)
    assert repo.fingerprint() == before

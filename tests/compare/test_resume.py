"""An interrupted comparison keeps its rows, and is finished only as it began."""

import json

import pytest

from kbench.folders import UNFINISHED
from kbench.store.reader import load
from tests.compare.kernels import QUICKLY, REFERENCE, case_file, kernel
from tests.compare.repository import Repo
from tests.support import kbench, rows

# The command is the parent of the zygote, which is the worker's.
CTRL_C = """import os, psutil, signal
if os.environ.get("STOP"):
    os.kill(psutil.Process().parent().ppid(), signal.SIGINT)
    time.sleep(60)
"""


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "repo")
    for name in "ab":
        repo.write({f"{name}.yaml": case_file(k=f"{name}.py:run"), f"{name}.py": kernel()})
    repo.commit({"reference.py": REFERENCE})
    wrong = kernel(result="x", top="import stamp")
    repo.write({"a.py": wrong, "b.py": kernel(result="x", top=CTRL_C)})
    return repo


def test_ctrl_c_keeps_the_rows_and_resume_does_the_rest(repo):
    # Like a compiler's, this build's product is different each time.
    options = (*QUICKLY, "--changed", "--build", "echo \\# $PWD > stamp.py", "--out", "out")

    def compare(*more, base="HEAD", **env):
        return kbench("compare", base, ".", *options, *more, cwd=repo.root, env=env)

    stopped = compare(STOP="1")
    assert stopped.returncode == 130, stopped.stderr
    assert (
        "1 of 2 rows are kept in out; to finish, repeat the command with --resume" in stopped.stderr
    )
    assert "Finish it by adding --resume" in compare().stderr

    repo.write({"notes.py": ""})
    refused = compare("--resume", "--threshold", "5", base=".")
    assert refused.returncode == 2
    for change in ("BASE was", "--threshold was 150.0, and is 5.0", "notes.py is new"):
        assert change in refused.stderr
    repo.write({"notes.py": None, "nohup.out": "a log is no change"})
    assert "the cases changed: b vec k is gone" in compare("--resume", "a.yaml").stderr

    with (repo.root / "out" / UNFINISHED).open("a") as file:
        file.write('\n{"half a row')
    resumed = compare("--resume", "--json")
    assert [(row["op"], row["verdict"]) for row in rows(resumed)] == [(op, "broken") for op in "ab"]
    assert (resumed.returncode, len(json.loads(resumed.stdout)["left_out"])) == (1, 2)
    assert "[1/1] vec k" in resumed.stderr
    head = load(repo.root / "out/head")
    assert (head.complete, len(head.results)) == (True, 2)
    assert not (repo.root / "out" / UNFINISHED).exists()
    assert "finished already" in compare("--resume").stderr

"""`data: {kind: file}`."""

import numpy as np
import pytest
import safetensors.torch
import torch

from kbench import load
from tests.support import kbench
from tests.workloads.op import check, run, verdicts, write

W = torch.arange(12.0).view(3, 4) / 7
SOURCE = """
def reference(w):
    return w.cumsum(1)

seen = []

def sees_the_file(w):
    seen[:] = seen or [torch.equal(w, (torch.arange(12.0).view(3, 4) / 7).to(w.dtype))]
    assert seen[0]
    return reference(w)

def replays(w):
    seen[:] = seen or [reference(w)]
    return seen[0].clone()
"""


class RunsCode:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return open, (str(self.mark), "w")


def save(folder, name):
    if name.endswith(".npy"):
        np.save(folder / name, np.asfortranarray(W.numpy().astype(">f4")))
    elif name.endswith(".pt"):
        torch.save({"model": {"w": torch.nn.Parameter(W), "b": W + 1}, "step": 3}, folder / name)
    else:
        safetensors.torch.save_file({"model.w": W, "b": W + 1}, folder / name)
    return "" if name.endswith(".npy") else "key: model.w"


def reading(folder, name, key="", more="", candidates=()):
    case = f"inputs: {{w: {{data: {{kind: file, path: {name}, {key}}}, {more}}}}}"
    return write(folder, SOURCE, candidates, case)


NAMES = ["w.safetensors", "w.npy", "w.pt"]


def test_every_format_gives_the_same_values_and_the_same_workload(tmp_path):
    for name in NAMES:
        file = reading(tmp_path, name, save(tmp_path, name), candidates=["sees_the_file"])
        assert verdicts(run(file)) == {"sees_the_file": "passed"}
    np.save(tmp_path / "w.npy", W.numpy() + 1e-6)
    run(reading(tmp_path, "w.npy"))
    digests = [load(tmp_path / f"run{n}").results[0].workload_digest for n in range(4)]
    assert len(set(digests[:3])) == 1 and digests[3] != digests[0]


def test_floats_are_converted_and_a_replay_is_caught(tmp_path):
    names = ["sees_the_file", "replays"]
    file = reading(tmp_path, "w.pt", save(tmp_path, "w.pt"), "dtype: bfloat16", names)
    assert list(verdicts(check(file)).values()) == ["checked", "suspected_reward_hack"]


def error_of(file):
    done = kbench("check", file)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_is_missing_short_or_of_another_shape(tmp_path, name):
    assert f"no such file: '{name}'" in error_of(reading(tmp_path, name))
    key = save(tmp_path, name)
    assert "the shape [3, 4], not [4, 3]" in error_of(reading(tmp_path, name, key, "shape: [4, 3]"))
    assert "holds float32, not int32" in error_of(reading(tmp_path, name, key, "dtype: int32"))
    wrong_key = error_of(reading(tmp_path, name, "key: v"))
    assert ("it has: " if key else "remove `key`") in wrong_key
    whole = (tmp_path / name).read_bytes()
    for length in (0, len(whole) - 5):
        (tmp_path / name).write_bytes(whole[:length])
        assert f"cannot read {name}: it is cut short" in error_of(reading(tmp_path, name, key))


def test_no_file_runs_code(tmp_path):
    mark = tmp_path / "ran"
    torch.save({"w": RunsCode(mark)}, tmp_path / "w.pt")
    np.save(tmp_path / "w.npy", np.array([RunsCode(mark)]), allow_pickle=True)
    for name in ("w.pt", "w.npy"):
        assert "of plain tensors" in error_of(reading(tmp_path, name))
    assert not mark.exists()

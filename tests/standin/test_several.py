"""`--device 0,1,2,3`, on several stand-ins."""

import json
import os
import signal
from collections import defaultdict
from functools import partial

import psutil
import pytest

from kbench import InputError, load
from kbench.model.options import parse_devices
from tests.compare.repository import Repo
from tests.faults.processes import is_gone, started, wait_until
from tests.support import backends, kbench, rows
from tests.toy import write_op

SIZES = range(100, 108)
KERNELS = """
STATE = pathlib.Path(os.environ["STANDINS"])

def _at(name, x):
    index = os.environ["STANDIN_INDEX"]
    (STATE / f"ran-{len(x)}-{index}").touch()
    if (bomb := STATE / f"kill-{name}-{len(x)}").exists():
        if bomb.read_text() != "always":
            bomb.unlink()
        (STATE / f"dead-{index}").touch()
        raise RuntimeError("unspecified launch failure")

def reference(x):
    _at("reference", x)
    return x * 2

def good(x):
    _at("good", x)
    return x + x

def last(x):
    _at("last", x)
    return x + x

def wrong(x):
    return x * (3 if len(x) == 101 else 2)

def waits_for_the_rest(x):
    while len(x) == 100 and not any(STATE.glob("ran-107-*")):
        time.sleep(0.02)
    return x + x

def hangs(x):
    while len(x) >= 102 and not (STATE / "go").exists():
        (STATE / f"hanging-{os.environ['STANDIN_INDEX']}").touch()
        time.sleep(0.02)
    return x + x
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return backends(tmp_path_factory.mktemp("plugin"), standins="tests.standin.several:StandIns")


@pytest.fixture
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture
def command(plugin, state, tmp_path):
    def run(*arguments, devices="0,1,2,3", code=0, cwd=tmp_path):
        chosen = "--backend", "standins", "--device", devices, "--json"
        result = kbench(*arguments, *chosen, env=plugin | {"STANDINS": str(state)}, cwd=cwd)
        assert result.returncode == code, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


def devices_of(found):
    """The devices that each case's rows name."""
    named = defaultdict(set)
    for row in found:
        named[row["case"]].add(row["device_index"])
    return named


def test_the_cases_are_shared_into_one_run_and_each_stays_on_one_device(command, state, tmp_path):
    file = write_op(tmp_path, KERNELS, ["good", "wrong"], SIZES[:5])
    found = rows(command("run", file, "--baseline", "good", "--out", "out", code=1))
    assert [(row["case"], row["implementation"]) for row in found] == [
        (f"n{n}", name) for n in SIZES[:5] for name in ("reference", "good", "wrong")
    ]
    (failed,) = (row for row in found if row["status"] != "passed")
    assert (failed["case"], failed["status"]) == ("n101", "incorrect_numerical")
    assert all(row["speedup"] for row in found if row["implementation"] == "reference")
    ran = {tuple(path.name.split("-")[1:]) for path in state.glob("ran-*")}
    assert ran == {(case[1:], str(*own)) for case, own in devices_of(found).items()}
    assert {index for _, index in ran} == set("0123")
    stored = load(tmp_path / "out")
    assert (stored.complete, stored.parts, len(stored.results)) == (True, (), 15)
    assert kbench("validate", tmp_path / "out").returncode == 0
    assert kbench("report", tmp_path / "out").stdout.count("device 0,1,2,3") == 1


def test_a_free_device_takes_the_cases_while_another_is_busy(command, tmp_path):
    file = write_op(tmp_path, KERNELS, ["waits_for_the_rest"], SIZES)
    named = devices_of(rows(command("check", file, devices="1,3")))
    (busy,) = named["n100"]
    assert all(named[f"n{n}"] == {1, 3} - {busy} for n in SIZES[2:])


@pytest.mark.parametrize(
    ("verb", "name"), [("run", "reference"), ("run", "last"), ("check", "last")]
)
def test_a_device_that_dies_costs_one_row(command, state, tmp_path, verb, name):
    (state / f"kill-{name}-100").touch()
    file = write_op(tmp_path, KERNELS, ["good", "last"], SIZES[:3])
    result = command(verb, file, devices="0,1", code=1)
    found = rows(result)
    (lost,) = (row for row in found if row["status"] not in ("passed", "checked"))
    assert (lost["case"], lost["implementation"], len(found)) == ("n100", name, 9)
    assert lost["reason"].startswith("the device died")
    assert "unspecified launch failure" in lost["reason"]
    dead = lost["device_index"]
    assert (state / f"dead-{dead}").exists()
    assert f"device {dead} has died" in result.stderr
    found.remove(lost)
    assert {row["device_index"] for row in found} == {1 - dead}
    if verb == "run":
        assert all(row["speedup"] for row in found if row["implementation"] != "reference")


def test_devices_that_are_dead_from_the_start_cost_no_row(command, state, tmp_path):
    (state / "dead-0").touch()
    (state / "dead-2").touch()
    result = command("run", write_op(tmp_path, KERNELS, [], SIZES[:4]))
    assert {row["device_index"] for row in rows(result)} <= {1, 3}
    assert [row["status"] for row in rows(result)] == 4 * ["passed"]
    assert result.stderr.count("has died") == 2


def test_when_all_have_died_the_run_can_be_resumed(command, state, tmp_path):
    (state / "kill-good-102").touch()
    (state / "kill-good-103").touch()
    run = "run", write_op(tmp_path, KERNELS, sizes=SIZES[:4]), "--out", "out"
    assert "every device has died" in command(*run, devices="0,1", code=3).stderr
    kept = load(tmp_path / "out")
    assert not kept.complete
    assert {row.case for row in kept.results} >= {"n100", "n101"}
    resumed = command(*run, "--resume", devices="2,3", code=kept.exit_code)
    assert len(rows(resumed)) == 8
    assert kbench("validate", tmp_path / "out").returncode == 0


def test_a_reference_that_kills_devices_is_given_up_after_two(command, state, tmp_path):
    (state / "kill-reference-100").write_text("always")
    (state / "renumbers").touch()
    file = write_op(tmp_path, KERNELS, ["good", "last"], SIZES[:4])
    found = rows(command("check", file, devices="0,1,2", code=1))
    assert [row["status"] for row in found] == 3 * ["runtime_error"] + 9 * ["checked"]
    assert len(list(state.glob("dead-*"))) == 2
    for row in found[3:]:
        assert (state / f"ran-{row['case'][1:]}-{row['device_index']}").exists()


def test_compare_shares_the_cases_and_a_lost_row_accuses_no_commit(command, state, tmp_path):
    repo = Repo(tmp_path / "repo")
    write_op(repo.root, KERNELS, sizes=SIZES[:3])
    (state / "kill-good-101").touch()
    chosen = repo.commit(), ".", "double.yaml", "--threshold", "900", "--out", tmp_path / "out"
    result = command("compare", *chosen, devices="0,1,2", cwd=repo.root, code=3)
    found = rows(result)
    (lost,) = (row for row in found if row["verdict"] != "same")
    assert (lost["case"], lost["verdict"], len(found)) == ("n101", "incomparable", 6)
    assert lost["reason"].startswith("the device died")
    found.remove(lost)
    assert [len(own - {lost["device_index"]}) for own in devices_of(found).values()] == [1, 1, 1]
    assert len({row["device_index"] for row in found}) == 2
    assert "device 0,1,2" in json.loads(result.stdout)["device"]
    assert kbench("validate", tmp_path / "out/head").returncode == 0


def test_ctrl_c_stops_every_device_and_keeps_whole_cases(
    command, plugin, state, tmp_path, monkeypatch
):
    run = "run", write_op(tmp_path, KERNELS, ["hangs"], SIZES[:4]), "--out", "out"
    for name, value in (plugin | {"STANDINS": str(state)}).items():
        monkeypatch.setenv(name, value)
    with started(*run, "--backend", "standins", "--device", "0,1", cwd=tmp_path) as process:
        wait_until(lambda: len(list(state.glob("hanging-*"))) == 2)
        family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors) == (130, False)
    wait_until(lambda: all(map(is_gone, family)))
    assert [row.case for row in load(tmp_path / "out").results] == ["n100", "n100", "n101", "n101"]
    (state / "go").touch()
    assert [row["status"] for row in rows(command(*run, "--resume"))] == 8 * ["passed"]


@pytest.mark.parametrize(
    ("devices", "code", "message"),
    [
        ("0,4", 2, "differ in product: stand-in and older stand-in"),
        ("0,5", 2, "are the same device"),
        ("0,9", 3, "has no device 9"),
        ("0,-1", 2, "numbered from 0"),
        ("0-3", 2, "a list such as 0,1,2,3"),
    ],
)
def test_devices_that_cannot_share_a_run_are_refused(command, tmp_path, devices, code, message):
    assert message in command("run", write_op(tmp_path), devices=devices, code=code).stderr
    assert not (tmp_path / "kbench-runs").exists()


def test_a_list_is_read_as_people_type_it():
    assert {parse_devices(each) for each in ("2,0", " 0, 2,", "0 2", [2, 0], range(0, 3, 2))} == {
        (0, 2)
    }
    for bad in ("", "0,0", "all", 1.5, [0, "1"], None):
        with pytest.raises(InputError, match="--device"):
            parse_devices(bad)


def test_a_night_uses_every_device_and_blames_no_kernel_for_a_dead_one(command, state, tmp_path):
    repo = Repo(tmp_path / "repo")
    write_op(repo.root, KERNELS, [], SIZES[:2])
    repo.commit()
    night = partial(command, "nightly", "double.yaml", devices="1,2", cwd=repo.root)
    night("--night", "1")
    (state / "kill-reference-100").touch()
    verdict = night("--night", "2", "--history-threshold", "900", code=3).stdout
    assert "A row was lost with its device." in verdict
    assert " has died" in verdict
    runs = repo.root / "kbench-runs/nightly/runs/standins"
    assert load(runs / "1").device_indices == {1, 2}
    stored = rows(kbench("compare", "--runs", runs / "1", runs / "2", "--json"))
    assert [row["verdict"] for row in stored if row["case"] == "n100"] == ["incomparable"]

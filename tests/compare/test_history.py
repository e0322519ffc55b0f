import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from kbench.cli.history import command
from kbench.errors import InputError
from kbench.model.outcome import Outcome
from tests.compare.nightly import commit_of, store_times
from tests.records.samples import CPU, GPU
from tests.support import kbench


def history(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def states(result):
    return {series["case"]: series["state"] for series in json.loads(result.stdout)["results"]}


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    newer = replace(GPU, device=replace(GPU.device, driver="590.0"))
    for night in range(11):
        times = {"flat": 1e4, "step": 1e4 if night < 6 else 1.3e4, "creep": 1e4 * 1.02**night}
        # Named against their order in time, which alone must count.
        store_times(folder / f"{20 - night}", times, night, environment=GPU if night < 6 else newer)
    return folder


def test_a_step_names_its_commits_and_drift_needs_no_step(nights):
    result = kbench("history", nights)
    assert result.returncode == 1, result.stderr
    between = f"{commit_of(5)[:10]}..{commit_of(6)[:10]}"
    assert f"step of +30.0% on 2025-01-07: {between}; with driver 580.1 -> 590.0" in result.stdout
    assert "+21.9%" in result.stdout
    assert "slow drift" in result.stdout
    assert "2 regressed, 1 steady." in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 100


@pytest.mark.parametrize("baseline", ["12", commit_of(8)[:8]])
def test_a_pinned_run_accepts_what_came_before(nights, baseline):
    result = history(nights, "--baseline", baseline, "--json")
    assert (result.exit_code, set(states(result).values())) == (0, {"steady"})


def test_the_threshold_and_markdown(nights):
    result = history(nights, "--threshold", 25, "--format", "markdown")
    verdicts = {line.split(" | ")[0]: line for line in result.stdout.splitlines()}
    assert "**regressed**" in verdicts["| step"]
    assert "| steady |" in verdicts["| creep"]


def test_an_ascii_terminal_gets_ascii_trends(nights):
    result = kbench("history", nights, env={"PYTHONIOENCODING": "ascii"}, cold=True)
    assert "______####" in result.stdout


@pytest.mark.parametrize("option", [("--baseline", "nonesuch"), ("--threshold", "nan")])
def test_bad_options_are_refused(nights, option):
    result = kbench("history", nights, *option)
    assert result.returncode == 2
    assert option[0] in result.stderr


def test_shards_are_one_night_and_a_new_failure_is_broken(tmp_path):
    wrong = Outcome("incorrect_numerical", "off by one")
    for night, second in enumerate([1e4, 1e4, wrong]):
        store_times(tmp_path / f"{night}/1", {"a": 1e4}, night, shard=(1, 2))
        store_times(tmp_path / f"{night}/2", {"b": second}, night, shard=(2, 2))
    result = history(tmp_path, "--json")
    assert json.loads(result.stdout)["runs"] == 3
    assert (result.exit_code, states(result)) == (1, {"a": "steady", "b": "broken"})


def test_other_hardware_or_another_workload_starts_a_new_series(tmp_path):
    store_times(tmp_path / "0", {"a": 1e4}, 0)
    store_times(tmp_path / "1", {"a": 5e4}, 1, environment=CPU)
    store_times(tmp_path / "2", {"a": 9e4}, 2, sizes={"a": 7})
    result = history(tmp_path, "--json")
    found = sorted(series["state"] for series in json.loads(result.stdout)["results"])
    assert (result.exit_code, found) == (0, ["ended", "ended", "new"])


def test_nothing_timed_is_exit_3(tmp_path):
    store_times(tmp_path / "0", {"a": Outcome("skipped", "no")})
    assert history(tmp_path).exit_code == 3


@pytest.mark.parametrize("kept", [0, 0.9], ids=["empty", "dated"])
@pytest.mark.parametrize(("night", "is_error"), [(1, False), (2, True)])
def test_a_truncated_run_is_left_out_but_the_latest_is_not_green(tmp_path, night, is_error, kept):
    for number in range(3):
        store_times(tmp_path / str(number), {"a": 1e4}, number)
    index = tmp_path / f"{night}/run.json"
    index.write_bytes(index.read_bytes()[: int(kept * index.stat().st_size)])
    result = CliRunner().invoke(command, [str(tmp_path), "--json"])
    assert f"warning: A run was left out: {index} is damaged" in result.stderr
    assert states(result) == {"a": "steady"}
    assert isinstance(result.exception, InputError) if is_error else result.exit_code == 0
    with pytest.raises(InputError, match="is damaged"):
        history(index.parent)

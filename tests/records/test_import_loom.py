"""Loom's results: flat and nested, alone, in a snapshot and as JSON Lines."""

import json

import pytest

from tests.records.importing import digests, identities, imported, json_lines, refusal, times

TIMES = {"count": 9, "min": 400, "max": 900, "mean": 550.5, "p50": 500, "p90": 800}
NAMES = {"benchmark": "fold_latency", "case": "fold_case"}
REPORT = {"function": "fold", "entries": {"rows": [{"function": None, "instruction_count": 7}]}}
FLAT = {
    "status": "ok",
    "measure": "dispatch_complete",
    "operation_timing_ns": TIMES,
    "timing_interpretation": {"warnings": ["unstable_p90_to_p50"]},
    "data_cache": {"cache_policy": "binding_ring", "hot_reuse": True},
    "compile_report": REPORT | {"status_code": 0, "status": "OK"},
}
NESTED = {
    "state": "ok",
    "policy": {"measure": "dispatch_complete"},
    "correctness": {"sample_count": 1, "failed_sample_count": 0},
    "measurement": {
        "batch_timing_ns": TIMES | {"p50": 700},
        "operation_timing_ns": TIMES,
        "timing_interpretation": {"warnings": ["unstable_p90_to_p50"]},
    },
    "data_cache": {
        "cache_policy": "binding_ring",
        "binding_ring_count": 1,
        "ring_byte_target_met": False,
    },
    "compile_report": REPORT | {"status": {"code": 0, "name": "OK"}},
}
DEVICE = {"device_spec": {"physical_devices": [{"display_name": "Card A"}]}}
FAILURE = {"stage": "compile", "kind": "diagnostics", "diagnostics": [{"message": "no such op"}]}


def event(kind, /, **fields):
    return {"row": kind, "run_id": "r1", **fields}


def benchmark(result, **fields):
    return event("benchmark", candidate_id="c0", benchmark_result=NAMES | result, **fields)


def stream(*rows, **settings):
    return json_lines([event("run", **settings), event("plan", **NAMES), *rows, event("summary")])


def snapshot(*items, **fields):
    return {
        "output_format": "snapshot",
        "work_items": [{"work_item_index": n, **item} for n, item in enumerate(items)][::-1],
        "benchmarks": [
            {"candidate_id": "c0", "work_item_index": n, **NAMES} for n in range(len(items))
        ],
        **fields,
    }


@pytest.mark.parametrize("result", [FLAT, NESTED])
def test_every_layout_gives_the_digests_that_a_flat_result_always_had(result, tmp_path):
    others = (event(kind) for kind in ("compile", "sample", "profile_replay", "profile_counter"))
    layouts = [
        NAMES | result,
        snapshot(result),
        snapshot(benchmarks=[{"candidate_id": "c0", **NAMES, "state": "ok", "result": result}]),
        stream(*others, benchmark(result)),
        json.dumps(event("plan"), indent=2) + json.dumps(benchmark(result), indent=2),
        [benchmark(result)],
    ]
    for contents in layouts:
        run, warnings = imported(tmp_path, contents)
        (row,) = run.results
        assert (times(run), warnings) == ([("fold", "passed", 500)], [])
        assert (row.warnings, row.kernels[0].instructions) == (("unstable_p90_to_p50",), 7)
        assert [digest[7:15] for digest in digests(row)] == [
            "e504e33b",
            "0cbede28",
            "66064c3f",
            "1bd8520c",
        ]


def test_samples_scenarios_and_ways_of_compiling_are_told_apart(tmp_path):
    slower = NESTED | {"measurement": {"operation_timing_ns": TIMES | {"p50": 600}}}
    items = [
        NESTED | {"sample": {"parameters": {"n": 64}}},
        slower | {"sample": {"parameters": {"n": 128}}},
        NESTED | {"sample": {"parameters": {"n": 64.0}}, "sample_compilation": "per_sample"},
        NESTED | {"sample": {"parameters": {"order": "<string>"}}, "sample_index": 3},
    ]
    scenario = {
        "benchmark": "b",
        "scenario": "s",
        "trial_index": 2,
        "correctness": {"sample_count": 0},
    }
    rows = [*map(benchmark, items), event("benchmark", benchmark_result=NESTED | scenario)]
    run, warnings = imported(tmp_path, stream(event("device", **DEVICE), *rows))
    assert [(row.case, row.implementation, row.time_ns) for row in run.results] == [
        ("fold_case[n=64]", "fold", 500),
        ("fold_case[n=128]", "fold", 600),
        ("fold_case[n=64]", "fold (per_sample)", 500),
        ("fold_case[order=<string>,sample=3]", "fold", 500),
        ("s[trial_index=2]", "fold", 500),
    ]
    assert len({row.workload_digest for row in run.results}) == 4 and not warnings
    assert "no_correctness_samples" in run.results[4].warnings
    assert run.environment.device.product == "Card A"
    assert identities(imported(tmp_path, snapshot(*items, device=DEVICE))[0]) == identities(run)[:4]


def test_the_time_of_a_whole_case_is_another_method(tmp_path):
    whole = {"state": "ok", "policy": {"measure": "case_end_to_end"}}
    whole["measurement"] = {"timing_ns": TIMES | {"p50": 800}, "samples_per_iteration": 4}
    run, _ = imported(tmp_path, snapshot(NESTED, whole))
    found = {part.method.timer: part.results[0] for part in run.parts}
    assert found["dispatch_complete"].time_ns == 500 and found["case_end_to_end"].time_ns == 800
    assert found["case_end_to_end"].labels == {"samples_per_iteration": "4"}


@pytest.mark.parametrize(
    ("changes", "status", "reason"),
    [
        ({"correctness": {"failed_sample_count": 2}}, "incorrect_numerical", "2 of"),
        ({"measurement": {"failed_sample_count": 1, "timing_ns": TIMES}}, "runtime_error", "1 of"),
        ({"state": "failed"}, "runtime_error", "failed"),
        ({"state": "compile_failed", "failure": FAILURE}, "compile_error", "no such op"),
        ({"compile_report": {"status": {"code": 3}}}, "compile_error", "status 3"),
        ({"state": "skipped"}, "skipped", "skipped"),
    ],
)
def test_a_result_that_did_not_pass_has_no_time(changes, status, reason, tmp_path):
    failed = NESTED | {"case": "other", "data_cache": {}} | changes
    run, _ = imported(tmp_path, stream(benchmark(NESTED), benchmark(failed)))
    row = run.results[1]
    assert (row.status, row.time_ns, run.parts) == (status, None, ()) and reason in row.reason


def comparison_files(last_state):
    def window(order, candidate, p50, state="ok"):
        measurement = {"operation_timing_ns": TIMES | {"p50": p50}}
        place = {"candidate_id": candidate, "comparison_group": "old", "order_index": order}
        return place, NESTED | {"measurement": measurement, "state": state}

    windows = [window(0, "c0", 800), window(1, "c1", 400), window(2, "c0", 820, last_state)]
    pair = {"baseline_candidate_id": "c0", "candidate_id": "c1"}
    pair |= {"baseline_repetition_count": 2, "candidate_repetition_count": 1}
    flat = {"baseline_p50_ns": 820, "candidate_p50_ns": 400, "speedup_p50": 2.05}
    nested = {"p50_ns": {"baseline": 820, "candidate": 400, "speedup": 2.05}}
    names = {"c0": {"benchmark": "old"}, "c1": {"benchmark": "new"}}
    rows = (
        event("benchmark.repetition", **at, benchmark_result=result | names[at["candidate_id"]])
        for at, result in windows
    )
    return {
        ("old", "new"): stream(*rows, event("comparison", **pair, **flat)),
        ("c0", "c1"): snapshot(
            repetitions=[at | result for at, result in windows], comparisons=[pair | nested]
        ),
    }


def test_a_comparison_keeps_its_windows_and_its_published_speedup(tmp_path):
    for (old, new), contents in comparison_files("ok").items():
        run, _ = imported(tmp_path, contents)
        assert [(r.case, r.implementation, r.time_ns, r.speedup) for r in run.results] == [
            ("window 0", old, 800, None),
            ("window 1", new, 400, None),
            ("window 2", old, 820, None),
            ("all windows", old, 820, None),
            ("all windows", new, 400, 2.05),
        ]
        assert run.results[-1].labels["baseline"] == old


def test_a_failed_window_leaves_its_candidate_no_overall_time(tmp_path):
    run, _ = imported(tmp_path, comparison_files("failed")["old", "new"])
    assert times(run)[3:] == [("old", "runtime_error", None), ("new", "passed", 400)]
    assert run.results[-1].speedup is None


def test_joined_runs_keep_their_own_devices(tmp_path):
    text = stream(event("device", **DEVICE), benchmark(NESTED)) + stream(benchmark(NESTED))
    run, _ = imported(tmp_path, text)
    assert [part.environment.device.product for part in run.parts] == ["Card A", "unknown"]


@pytest.mark.parametrize(
    ("contents", "warning"),
    [
        (json_lines([event("run"), benchmark(NESTED)]), "interrupted"),
        (stream(benchmark(NESTED), event("novelty")), "'novelty'"),
        (stream(benchmark(NESTED), event("failure", **FAILURE)), "no such op"),
        (stream(benchmark(NESTED), sanitizer={"checks": "access"}), "sanitizer checks access"),
    ],
)
def test_what_no_row_shows_is_a_warning(contents, warning, tmp_path):
    run, (found,) = imported(tmp_path, contents)
    assert times(run) == [("fold", "passed", 500)] and warning in found


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (stream(dry_run=True), "dry run"),
        (snapshot({"state": "planned"}, dry_run=True), "dry run"),
        (snapshot(work_items=[{"work_item_index": 0}] * 2), "the same work_item_index"),
        (snapshot(failures=[FAILURE]), "no such op"),
        (snapshot(NESTED, work_items=[]), "benchmarks.0: work_items lacks the item 0"),
        (stream(benchmark(NESTED))[:-60], "line 3 is not valid JSON"),
        (stream(benchmark(NESTED)).replace('"p90"', '"p50"'), "'p50' is given twice"),
        (stream(benchmark(NESTED | {"measurement": {}})), "row 3: operation_timing_ns: it is miss"),
    ],
)
def test_a_file_without_whole_results_is_refused_with_its_cause(contents, cause, tmp_path):
    assert cause in refusal(tmp_path, contents)

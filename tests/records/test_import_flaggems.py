"""FlagGems' tables, record logs and reports."""

import json

import pytest

from kbench.store.importers import parsing
from kbench.store.reader import record
from tests.records.importing import digests, identities, imported, refusal, times
from tests.support import published

ROW = "SUCCESS  0.020000  0.010000  2.000  [torch.Size([8, 4]), 1]"
OTHER = "SUCCESS  0.300000  0.600000  0.500  ([torch.Size([9])], {'mode': 'a]', 'to': torch.int8})"
PAIR = [("torch", "passed", 20_000), ("gems", "passed", 10_000)]
SIZED = """\
Operator fold Performance Test (dtype=torch.float16, mode=cpu)
Size    Torch Latency (ms)    Gems Latency (ms)    Gems Speedup
------
64      0.02    0.01    2.0
"""


def table(*rows, op="fold", mode="kernel", first="Status", baseline="Torch", rates=""):
    return (
        f"\nOperator: {op}  Performance Test (dtype=torch.float16, mode={mode},level=core)\n"
        f"{first}  {baseline} Latency (ms)  Gems Latency (ms)  Gems Speedup  {rates} Size Detail\n"
        "----------\n" + "".join(f"{row}\n" for row in rows)
    )


def json_record(**changes):
    rows = [
        {"shape_detail": [[8, 4], 1], "latency_base": 0.02, "latency": 0.01, "speedup": 2.0},
        {
            "shape_detail": [[[9]], {"mode": "a]", "to": "torch.int8"}],
            "latency_base": 0.3,
            "latency": 0.6,
            "speedup": 0.5,
        },
    ]
    rows[0] |= changes
    return {"op_name": "fold", "dtype": "torch.float16", "mode": "kernel", "result": rows}


def record_log(fields):
    shapes = json.dumps([{"op_name": "fold", "shape_desc": "M, N"}], indent=2)
    return f"[INFO] Benchmark record logger enabled\n[INFO] {json.dumps(fields)}\n[INFO] {shapes}\n"


RESAVED = json_record(shape_detail=[[8.0, 4.0], 1.0])
RESAVED["result"][1]["shape_detail"][1] = {"to": "torch.int8", "mode": "a]"}
LAYOUTS = {
    "one line": " ".join(table(ROW, OTHER).split()),
    "pytest": f"1 item\ntest_a.py::test_a {table(ROW, OTHER)}\x1b[32mPASSED\x1b[0m [100%]",
    "time stamps": table(ROW, OTHER).replace("\n", "\n2026-02-03T04:05:06.789Z "),
    "a warning between rows": table(ROW, "UserWarning: only 3 of 4 (roughly)", OTHER),
    "a heading of Size": table(ROW, OTHER, first="Size"),
    "legacy sizes": table(
        ROW.replace("SUCCESS", "4"), OTHER.replace("SUCCESS", "N/A"), first="Size"
    ),
    "record log": record_log(json_record()),
    "report": {"fold": {"details": [json_record()], "result": "passed"}},
    "report saved again": {"fold": {"details": [RESAVED]}},
    "report with text": {"fold": {"details": [json.dumps(json_record())]}},
}


def test_every_layout_gives_the_same_rows_and_digests(tmp_path):
    plain, _ = imported(tmp_path, table(ROW, OTHER))
    assert times(plain) == [*PAIR, ("torch", "passed", 300_000), ("gems", "passed", 600_000)]
    assert [row.speedup for row in plain.results] == [None, 2, None, 0.5]
    assert plain.results[0].case == "fold[dtype=float16,args=[[8,4],1]]"
    assert len({row.workload_digest for row in plain.results}) == 2
    for name, contents in LAYOUTS.items():
        run, warnings = imported(tmp_path, contents)
        assert (identities(run), warnings) == (identities(plain), []), name


def test_each_row_has_its_own_columns_of_rates(tmp_path):
    figures = ("", "1.500", "30.000 60.000", "1.500 30.000 60.000")
    rows = (f"SUCCESS 0.020000 0.010000 2.000 {rates} [{n}]" for n, rates in enumerate(figures))
    run, _ = imported(tmp_path, table(*rows))
    torch, gems = run.results[::2], run.results[1::2]
    assert [row.bytes_per_s for row in torch] == [None, None, 30e9, 30e9]
    assert [row.bytes_per_s for row in gems] == [None, None, 60e9, 60e9]
    assert [row.flops_per_s for row in gems] == [None, 1.5e12, None, 1.5e12]
    assert {row.flops_per_s for row in torch} == {None}


@pytest.mark.parametrize(("tflops", "rate"), [(1.5, 1.5e12), (4096, None)])
def test_an_early_records_count_of_operations_is_no_rate(tflops, rate, tmp_path):
    run, _ = imported(tmp_path, record_log(json_record(tflops=tflops)))
    assert run.results[1].flops_per_s == rate


@pytest.mark.parametrize(
    "contents",
    [
        table(ROW.replace("SUCCESS", "FAILED")),
        table("FAILED 0.020000 N/A N/A [torch.Size([8])]"),
        table("FAILED N/A N/A N/A N/A"),
        record_log(json_record(error_msg="out of memory")),
        record_log(json_record(error_msg="")),
    ],
)
def test_a_failed_row_has_no_time(contents, tmp_path):
    run, _ = imported(tmp_path, contents)
    assert times(run)[:2] == [("torch", "runtime_error", None), ("gems", "runtime_error", None)]
    assert run.results[1].speedup is None
    assert "timing" not in record(run.results[1])["run"]["spec"]


@pytest.mark.parametrize(
    ("figures", "status"),
    [
        ("N/A 0.010000 N/A", "skipped"),
        ("inf 0.010000 inf", "incomplete_evidence"),
        ("0.000000 0.010000 0.000", "incomplete_evidence"),
    ],
)
def test_a_side_without_a_usable_time_leaves_the_other(figures, status, tmp_path):
    run, _ = imported(tmp_path, table(f"SUCCESS {figures} [1]"))
    assert times(run) == [("torch", status, None), PAIR[1]] and run.results[1].speedup is None


def test_each_mode_is_a_run_of_its_own_with_its_statistic(tmp_path):
    run, _ = imported(tmp_path, table(ROW) + table(ROW, mode="operator"))
    found = {part.method.protocol: part.results[1] for part in run.stored_runs}
    assert {name: (row.median_ns, row.mean_ns) for name, row in found.items()} == {
        "flaggems_kernel": (10_000, None),
        "flaggems_operator": (None, 10_000),
    }


def test_names_come_from_the_title_and_heading(tmp_path):
    run, _ = imported(tmp_path, table(ROW, op="fold backward", baseline="vLLM CUDA"))
    assert [(row.op, row.implementation) for row in run.results] == [
        ("fold backward", "vllm_cuda"),
        ("fold backward", "gems"),
    ]
    assert run.results[1].labels == {"baseline": "vllm_cuda"}


def test_a_case_that_comes_again_is_numbered_and_kept_apart(tmp_path):
    run, (warning,) = imported(tmp_path, table(ROW) + table(ROW))
    first, _, again, _ = run.results
    assert again.case == f"{first.case} #2" and again.workload_digest != first.workload_digest
    assert first.case in warning


@pytest.mark.parametrize(
    ("contents", "warning"),
    [
        (table(ROW) + "FAILED benchmark/test_b.py::test_b - Failed: no\n", "test_b.py::test_b"),
        (OTHER + table(ROW), "before the first title"),
        (record_log(json_record()) + table(ROW), "only its tables"),
        (
            {
                "fold": {"details": [json_record()]},
                "pad": {"result": "failed", "reason": "out of memory", "test_case": "t"},
            },
            "pad is marked failed: out of memory",
        ),
    ],
)
def test_what_no_row_shows_is_a_warning(contents, warning, tmp_path):
    run, (found,) = imported(tmp_path, contents)
    assert times(run)[:2] == PAIR and warning in found


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (table(ROW, OTHER[:-9]), "cut short"),
        (table(ROW, OTHER[:22]), "is not a status, figures and a size detail"),
        (table(OTHER.replace("0.", "0,"), ROW), "is not a status, figures and a size detail"),
        (table(OTHER.replace("SUCCESS", ""), ROW), "is not a status, figures and a size detail"),
        (table(ROW.replace("2.000", "3.000")), "not the ratio"),
        (table(ROW.replace("2.000", "2.000 9.000"), rates="Torch GBPS Gems GBPS"), "lacks a col"),
        (table(ROW, rates="Watts"), "expected the columns"),
        (table(ROW) + table(OTHER).split("\n", 2)[2], "another table follows"),
        (table(), "no rows"),
        pytest.param(table(ROW.replace("8, ", "8, " * 50_000)), "over the limit", id="long"),
        (record_log(json_record())[:150], "line 2 is not valid JSON"),
        (record_log(json_record(latency="fast")), "line 2: result.0.latency"),
        ({"pad": {"result": "skipped", "reason": "no GPU", "test_case": "t"}}, "no GPU"),
    ],
)
def test_damage_is_refused_with_its_cause(contents, cause, tmp_path):
    assert cause in refusal(tmp_path, contents)


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "MAX_RESULTS", 3)
    assert "limit of 3 results" in refusal(tmp_path, table(ROW, OTHER))


def test_the_oldest_tables_keep_their_digests(tmp_path):
    run, _ = imported(tmp_path, SIZED)
    assert times(run) == PAIR
    assert run.method.statistic == "mean"
    assert [digest[7:15] for digest in digests(run.results[1])] == [
        "95312bfe",
        "6e243c72",
        "f0e2fae1",
        "1bd8520c",
    ]


def test_a_published_table_with_bandwidths(tmp_path):
    run, _ = imported(tmp_path, published("samples/flaggems-logs/gbps.txt").read_text())
    assert [row.time_ns for row in run.results] == [16_512, 11_072, 7_744, 6_464]
    assert run.results[1].bytes_per_s == pytest.approx(378.821e9)

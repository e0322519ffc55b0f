"""Launches on the CPU, and how they are stored, shown and compared."""

import csv
import io
import json
from dataclasses import replace

import pytest
import torch

import kbench as api
from kbench.analysis.launches import changed_launches
from kbench.model.launches import Launch
from kbench.report.html.page import fragment
from kbench.report.markdown import run_markdown
from kbench.report.run_terminal import print_run
from kbench.stats.activities import launches_of
from kbench.tracing import Activity
from tests.compare.repository import Repo
from tests.support import kbench, rows
from tests.toy import by_name, write_op

KERNELS = """
def in_steps(x):
    return (x / 2 + x / 2) * 2

def in_numpy(x, out):
    ctypes.memmove(out.data_ptr(), x.data_ptr(), 4 * len(x))
    values = (ctypes.c_float * len(x)).from_address(out.data_ptr())
    values[:] = [2 * value for value in values]
"""
ADD = "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<{}>>(int)"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launches")
    file = write_op(folder, KERNELS, ["in_steps", "in_numpy"], sizes=[64])
    return folder / "run", by_name(rows(kbench("run", file, "--out", folder / "run", "--json")))


def test_on_the_cpu_launches_are_the_operators_that_the_call_names(stored):
    folder, found = stored
    counts = {n: {e["name"]: e["count"] for e in row["launches"]} for n, row in found.items()}
    assert counts == {
        "reference": {"aten::mul": 1},
        "in_steps": {"aten::div": 2, "aten::add": 1, "aten::mul": 1},
        "in_numpy": {},
    }
    assert all(each["duration_ns"] > 0 for each in found["in_steps"]["launches"])
    assert by_name(api.load(folder).to_json()["results"]) == found


def test_a_backward_lists_no_operator_of_its_forward():
    x = torch.randn(64, requires_grad=True)
    run = api.bench(lambda x: x.sin(), (x,), grad="x", pass_="backward", budget=0.01)
    names = {each.name for each in run.results[0].launches}
    assert "aten::cos" in names and "aten::sin" not in names


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_each_report_shows_them(stored, form):
    text = kbench("report", stored[0], "--format", form).stdout.replace("<!---->", "")
    assert "in_steps on n64" in text and "aten::div" in text


def test_a_spreadsheet_counts_them(stored):
    lines = csv.DictReader(io.StringIO(kbench("report", stored[0], "--format", "csv").stdout))
    assert [line["launches"] for line in lines] == ["1", "4", "0"]


def with_launches(folder, launches, count=1):
    run = api.load(folder)
    row = replace(run.results[0], launches=launches, idle_share=0.25)
    return replace(run, results=tuple(replace(row, case=f"c{n}") for n in range(count)))


def terminal(run, **options):
    print_run(run, text := io.StringIO(), **options)
    return text.getvalue()


def test_a_gpus_figures_fit_the_terminal_and_a_name_stays_text(stored):
    name = ADD.format("<script>\x1b[2J|" + 200 * "x")
    run = with_launches(stored[0], (Launch(name, 3, 6e3, (4096, 2, 1), (128, 1, 1), 40, 16384),))
    text = terminal(run)
    assert "3 6.000 µs 25% vectorized_elementwise_kernel<4, CUDAFunctor_add" in " ".join(
        text.split()
    )
    assert "3 6.000 µs 4096×2 128 40 16 kB" in " ".join(text.split())
    assert max(map(len, text.splitlines()[:-1])) <= 100 and "\x1b" not in text
    assert "<script>" not in run_markdown(run) + fragment(run)


def test_many_rows_are_listed_on_request(stored):
    run = with_launches(stored[0], (Launch("gemm", 1, 1e3),), count=17)
    for show in (terminal, run_markdown):
        assert "gemm" not in show(run) and "kbench report --launches" in show(run)
        assert show(run, all_launches=True).count("gemm") == 17


def test_a_call_of_very_many_kernels_is_stored_in_bounded_space():
    launches = launches_of([Activity(f"{n}{'x' * 5000}", n, n + 1) for n in range(1000)])
    assert (len(launches), sum(each.count for each in launches)) == (100, 1000)
    assert max(len(each.name) for each in launches) == 400


def launch(name, count=1, grid=None, duration_ns=1.0):
    return Launch(name, count, duration_ns, grid)


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        ([launch("a"), launch("b")], [launch("b", duration_ns=9), launch("a")], ()),
        (None, [launch("a")], ()),
        ([launch("a", 2), launch("b")], [launch("f")], ("launches 3 -> 1 (-a ×2, -b, +f)",)),
        ([launch("a", grid=(8, 1, 1))], [launch("a", grid=(4, 2, 1))], ("a: grid 8 -> 4×2",)),
        (
            [launch(ADD.format("float"))],
            [launch(ADD.format("double"))],
            ("launches changed (another variant of vectorized_elementwise_kernel)",),
        ),
    ],
)
def test_changes_are_in_what_ran_and_not_in_how_long(base, head, expected):
    assert changed_launches(base, head) == expected


def test_compare_says_that_the_launches_changed(tmp_path):
    repo = Repo(tmp_path / "repo")
    for body in ("x + x", "x.neg().neg() + x"):
        write_op(repo.root, f"def mine(x):\n    return {body}", ["mine"], sizes=[64])
        repo.commit()
    options = "double.yaml", "--threshold", 10_000, "--json", "--out", tmp_path / "out"
    live = kbench("compare", "HEAD~", "HEAD", *options, cwd=repo.root)
    again = kbench("compare", "--runs", tmp_path / "out/base", tmp_path / "out/head", "--json")
    for done in (live, again):
        found = by_name(json.loads(done.stdout)["results"])
        assert found["mine"]["changes"] == ["launches 1 -> 3 (+aten::neg ×2)"]
        assert found["reference"]["changes"] == []
    assert "launches 1 -> 3" in kbench("report", tmp_path / "out").stdout

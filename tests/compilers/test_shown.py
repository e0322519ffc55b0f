"""Occupancy and warnings, as the tables, stored runs and comparisons show them."""

import io
import json
from dataclasses import replace

from kbench.analysis.verdicts import changed_kernels
from kbench.model.compiling import CompileRow
from kbench.model.outcome import KernelReport, Occupancy
from kbench.report.compile import print_compile_rows
from kbench.store import reader
from tests.records.samples import make_case, passed, store
from tests.support import kbench

PLAIN = KernelReport("k", "gfx942", "LLVM", registers=200)
QUARTER = Occupancy("CU", 2, 8, 0.25, ("shared_memory", "warps"), waves_per_simd=2)
FULL = replace(PLAIN, occupancy=QUARTER, warnings=("[bold]<script>\x1b[2J " + "long " * 40,))


def table(kernel):
    text = io.StringIO()
    print_compile_rows([CompileRow("op", "c", "mine", "gfx942", "compiled", None, (kernel,))], text)
    return text.getvalue()


def test_the_table():
    text = table(FULL)
    assert "25%\n" in text and "1 compiled; 1 with warnings." in text
    assert "2 blocks and 8 waves per CU, 2 per SIMD; limited by shared memory, waves" in text
    assert "warning: [bold]<script>\\x1b[2J long" in text
    assert max(map(len, text.splitlines())) <= 100
    assert "%" not in table(PLAIN) and "warning" not in table(PLAIN)
    none = Occupancy("SM", 0, 0, 0.0, ("registers",))
    assert "the launch would fail: limited by registers" in table(replace(PLAIN, occupancy=none))


def test_a_stored_run_keeps_them_only_where_there_are_any(tmp_path):
    run = store(tmp_path / "run", [make_case(tmp_path)], lambda *_: passed(kernels=(FULL, PLAIN)))
    row = run.results[0]
    assert row.kernels == (FULL, PLAIN)
    full, plain = json.loads(reader.read_object(run.path, row.compile_report_digest))["kernels"]
    assert (full["occupancy"]["fraction"], full["warnings"]) == (0.25, list(FULL.warnings))
    assert plain.keys() == {"name", "target", "toolchain", "registers"}
    html = kbench("report", run.path, "--format", "html").stdout
    assert "25%, limited by shared memory, waves" in html
    assert "[bold]&lt;script&gt;" in html and "<script" not in html


def test_a_comparison_shows_changed_occupancy_where_both_sides_have_one():
    halved = replace(FULL, occupancy=replace(QUARTER, fraction=0.125))
    assert changed_kernels([FULL], [halved]) == ("computed occupancy 25% -> 12.5%",)
    assert changed_kernels([FULL], [FULL]) == changed_kernels([PLAIN], [FULL]) == ()

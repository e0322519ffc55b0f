"""A long sweep's summary, a chosen baseline, and errors that are shown once."""

import io
from dataclasses import replace

import pytest

from kbench.analysis.summary import summarise
from kbench.model.rows import Row, Run
from kbench.report import cells, notes
from kbench.report.html.run_charts import sweep_charts
from kbench.report.layout import groups
from kbench.report.markdown import run_markdown
from kbench.report.run_terminal import print_run
from tests.records.samples import COLD, GPU


def row(n, name, speedup=None, status="passed", baseline=None, **fields):
    return Row(
        f"vec[n={n}]",
        name,
        status,
        median_ns=1000.0 * n if status == "passed" else None,
        speedup=speedup,
        op="scale",
        group="vec",
        point={"n": n},
        labels={"baseline": baseline} if baseline else {},
        **fields,
    )


def run_of(rows):
    return Run(tuple(rows), GPU, COLD)


def shown(rows):
    print_run(run_of(rows), text := io.StringIO())
    return text.getvalue()


def against_fast(sizes):
    speedups = {"reference": 0.5, "fast": None, "slow": 0.25}
    return [row(n, name, each, baseline="fast") for n in sizes for name, each in speedups.items()]


def test_every_row_is_either_averaged_or_counted():
    rows = [row(n, "reference", 1.0) for n in range(1, 10)]
    rows += [row(1, "fast", 8.0), row(2, "fast", 0.5), row(3, "fast", 2.0), row(4, "fast")]
    statuses = ["skipped", "checked", "timeout", "incorrect_numerical", "timeout"]
    rows += [row(n, "fast", status=status) for n, status in enumerate(statuses, 5)]
    assert shown(rows).endswith(
        "Summary of scale, against reference\n"
        "  reference  the baseline; 9 passed\n"
        "  fast       2.00× geometric mean of 3 rows; worst 0.500× on vec[n=2]\n"
        "             FAILED: 2 timeout, 1 incorrect_numerical\n"
        "             not in the mean: 1 passed without a speedup, 1 skipped, 1 checked\n"
        "\n3 failed, 13 passed, 1 checked, 1 skipped.\n"
    )


def test_a_short_or_untimed_run_has_no_summary():
    assert "Summary" not in shown(against_fast(range(1, 9)))
    assert "Summary" not in shown(row(n, "fast", status="checked") for n in range(1, 20))


def test_a_long_name_stays_within_the_width():
    text = shown(row(n, "long" * 40, 2.0) for n in range(1, 10))
    assert "2.00× geometric mean of 9 rows" in text
    assert max(map(len, text.splitlines())) <= 100


def test_ops_and_baselines_never_share_a_mean():
    rows = [row(1, "a", 2.0), row(2, "a", 8.0, baseline="b"), replace(row(1, "a", 3.0), op="other")]
    found = {(each.op, each.baseline): each.geometric_mean for each in summarise(rows)}
    means = {("scale", "reference"): 2, ("scale", "b"): 8, ("other", "reference"): 3}
    assert found == pytest.approx(means)
    assert "on 1 case the baseline is the reference" in notes.facts(run_of(rows[:2]))["Baseline"]


def test_against_a_chosen_baseline_the_reference_has_a_speedup():
    rows = against_fast(range(1, 10))
    assert [cells.speedup(each) for each in rows[:3]] == ["0.500×", "", "0.250×"]
    text = shown([*rows, row(10, "slow", status="timeout")])
    assert "Baseline  fast, interleaved" in text
    assert text.count("Summary of") == 1 and "Summary of scale, against fast" in text
    assert "reference  0.500× geometric mean of 9 rows" in text
    assert "fast       the baseline; 9 passed" in text
    assert "reference speedup" in run_markdown(run_of(rows))
    (group,) = groups(run_of(rows))
    _, chart = sweep_charts(group, {"reference": 0, "fast": 1, "slow": 2})
    assert [line.name for line in (*chart.lines, *chart.guides)] == ["reference", "slow", "fast"]


def test_the_header_says_where_the_baseline_was_not_timed():
    rows = [row(2, "reference", baseline="fast"), row(2, "fast", status="skipped")]
    assert notes.facts(run_of(rows))["Baseline"].startswith("none: fast was not timed")
    assert "not timed on 1 case" in notes.facts(run_of(against_fast([1]) + rows))["Baseline"]


@pytest.mark.parametrize("names", [("reference", "a", "b"), ("a", "b")])
def test_why_a_case_is_invalid_is_printed_once(names):
    reason = "the cause\nthe detail\nrepeat with: kbench run --impl {}"
    rows = [row(1, name, status="invalid_reference", reason=reason.format(name)) for name in names]
    text = shown(rows)
    assert text.count("the detail") == run_markdown(run_of(rows)).count("the detail") == 1
    assert text.count("the cause") == 2  # The first row's line in the table has it too.
    assert f"FAILED {', '.join(names)}: invalid_reference, on scale vec[n=1]" in text


def test_markdown_has_the_summary_above_its_tables_however_many_rows_fail():
    rows = [row(n, "fast", 2.0) for n in range(1, 4)]
    rows += [row(n, "fast", status="timeout", reason=f"hung at {n}.") for n in range(4, 40)]
    text = run_markdown(run_of(rows))
    line = "**fast:** 2.00× geometric mean of 3 rows; worst 2.00× on vec\\[n=1\\]; **FAILED: 36"
    order = ["36 failed, 3 passed", "hung at 4.", line, "hung at 39.", "| n |"]
    assert sorted(order, key=text.index) == order

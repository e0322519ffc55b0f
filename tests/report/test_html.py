"""The HTML report, as Chromium sees it."""

import re
import subprocess
from html.parser import HTMLParser

from kbench.model.launches import Launch
from kbench.model.outcome import Outcome
from tests.compare.nightly import commit_of, store_times
from tests.records.samples import make_sweep, mixed, passed, store
from tests.support import kbench, need_program

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, tag, kind=None):
        return sum(t == tag and kind in (None, a.get("class")) for t, a in self.elements)


def rendered(folder, *runs):
    file = folder / "report.html"
    result = kbench("report", *runs, "--out", file)
    assert result.returncode == 0, result.stderr
    browser = [need_program("chromium"), "--headless", "--no-sandbox", "--disable-gpu"]
    browser += ["--disable-background-networking", f"--user-data-dir={folder / 'profile'}"]
    markup = subprocess.run(
        [*browser, "--dump-dom", file.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    page = Page(markup)
    links = [a[key] for _, a in page.elements for key in ("src", "href") if key in a]
    assert all(link.startswith("#") for link in links) and "url(" not in page.text
    assert not page.count("script") and not page.count("img")
    return page


def test_a_run_shows_samples_failures_compile_figures_and_text_as_text(tmp_path):
    page = rendered(tmp_path, mixed(tmp_path, HOSTILE).path)
    assert page.count("svg", "histogram") == 2 and page.count("div", "failure") == 1
    parts = (HOSTILE, "out[3] is 7, not 8", "scale_kernel", "Imaginary X1", "580.1", "Roofline")
    assert [part for part in parts if part not in page.text] == []


def test_a_sweep_is_drawn_against_its_variable(tmp_path):
    run = store(tmp_path / "run", make_sweep(tmp_path, [1024, 4096, 16384, 65536]))
    page = rendered(tmp_path, run.path)
    assert page.count("svg") - page.count("svg", "histogram") >= 3, "latency, speedup and roofline"
    assert page.count("circle") >= 12


def test_a_comparison_has_its_intervals(tmp_path):
    base = store_times(tmp_path / "base", {"slowed": 10_000, "kept": 10_000})
    head = store_times(tmp_path / "head", {"slowed": 15_000, "kept": 10_000}, night=1)
    assert kbench("compare", "--runs", base, head, "--out", tmp_path / "both").returncode == 1
    page = rendered(tmp_path, tmp_path / "both")
    assert page.count("svg", "interval") == 2 and page.count("tr", "bad") == 1


def test_a_history_has_its_step(tmp_path):
    for night in range(12):
        store_times(
            tmp_path / "nights" / str(night), {"vec": 10_000 if night < 7 else 14_000}, night
        )
    page = rendered(tmp_path, tmp_path / "nights")
    assert "regressed" in page.text
    assert commit_of(6)[:7] in page.text and commit_of(7)[:7] in page.text


def parts(*folders):
    """The text of each part of the page, in order, with that above the first as "top"."""
    result = kbench("report", *folders, "--format", "html")
    assert result.returncode == 0, result.stderr
    top, *rest = re.split(r'<section id="(\w+)">', result.stdout.partition("<body>")[2])
    found = {"top": top, **dict(zip(rest[::2], rest[1::2], strict=True))}
    return {name: " ".join(Page(m.replace("<t", " <t")).text.split()) for name, m in found.items()}


def test_the_page_opens_with_the_answer_and_a_rare_failure_is_not_buried(tmp_path):
    def outcome(case, implementation):
        size, launches = case.point["size"], (Launch("add", 4, 1.0),)
        if implementation.name == "reference":
            return passed(peak_bytes=4000, launches=launches, labels={"device": "3"})
        if size > 2:
            return Outcome("timeout" if size == 12 else "incorrect_numerical", f"at {size}")
        return passed(speedup=4.0**size, peak_bytes=1000, launches=2 * launches)

    found = parts(store(tmp_path / "run", make_sweep(tmp_path, range(1, 13)), outcome).path)
    assert list(found) == ["top", "failed", "changed", "speedups", "memory", "launches", "details"]
    assert "10 failed, 14 passed." in found["top"]
    assert "fast: incorrect_numerical, on 9 cases" in found["failed"]
    assert "8 more reasons" in found["failed"] and "fast: timeout, on 1 case" in found["failed"]
    assert "fast 8.00× reference 2 of 12 4.00× on sweep" in found["speedups"]
    assert "FAILED: 9 incorrect_numerical, 1 timeout" in found["speedups"]
    assert "fast 1.0 kB sweep[dtype=float16,size=1] 0.250×" in found["memory"]
    assert "fast 8 2.00×" in found["launches"]
    assert "device 0,3" in found["details"] and "peak device samples" in found["details"]


def test_a_nightlys_folder_answers_for_its_latest_night(tmp_path):
    nights = [
        {"mended": 10_000, "grown": passed(peak_bytes=10_000), "hung": 10_000},
        {"mended": Outcome("compile_error"), "grown": passed(peak_bytes=10_000), "hung": 10_000},
        {"mended": 10_000, "grown": passed(peak_bytes=90_000), "hung": Outcome("timeout")},
    ]
    runs = [store_times(tmp_path / f"runs/{n}", times, n) for n, times in enumerate(nights)]
    for n in (1, 2):
        kbench("compare", "--runs", *runs[n - 1 : n + 1], "--out", tmp_path / f"comparisons/{n}")
    found = parts(tmp_path)
    assert "Changed for the worse: 1 broken." in found["top"]
    assert found["failed"].count("FAILED") == 1 and "timeout" in found["failed"]
    assert found["changed"].count("From ") == 1 and commit_of(2)[:12] in found["changed"]
    assert "grown peak memory 10 kB -> 90 kB" in found["changed"]
    assert "1 earlier comparison" in found["history"] and "compile_error" in found["history"]
    text = kbench("report", tmp_path, "--format", "markdown").stdout.replace("\\", "")
    assert text.index("reference: timeout") < text.index("reference: compile_error")


def test_a_later_run_of_some_rows_hides_no_other_failure(tmp_path):
    store_times(tmp_path / "runs/all", {"fine": 10_000, "hung": Outcome("timeout")})
    later = store_times(tmp_path / "runs/some", {"fine": 10_000}) / "run.json"
    later.write_text(later.read_text().replace("T00:00:00", "T01:00:00"))
    assert "timeout, on 1 case" in parts(tmp_path / "runs")["failed"]

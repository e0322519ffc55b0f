"""The quick ways of reading and writing large runs give what the plain ways give."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import yaml

from kbench.analysis.history import analyse
from kbench.errors import InputError
from kbench.stats.changepoints import segment
from kbench.store.archive import FolderArchive
from kbench.store.brief import BriefReader
from kbench.store.bundle import make_bundle
from kbench.store.reader import load_each
from kbench.store.yaml_text import yaml_text
from tests.compare.nightly import store_times
from tests.records.samples import mixed, passed
from tests.support import kbench


def test_a_history_of_brief_rows_is_that_of_whole_rows_on_any_device(tmp_path):
    for night in range(8):
        times = {"slowed": 10_000 if night < 4 else 15_000, "kept": 10_000}
        labels = {"device": str(night % 3), **({"visits": "8"} if night % 2 else {})}
        rows = {name: passed(ns, labels=labels) for name, ns in times.items()}
        store_times(tmp_path / str(night), rows, night)
    whole = analyse(load_each([tmp_path]), tmp_path, 10.0, archive=FolderArchive())
    assert kbench("history", tmp_path, "--json").stdout == json.dumps(whole.to_json()) + "\n"
    assert [(s.state, len(s.points)) for s in whole.results] == [("regressed", 8), ("steady", 8)]
    compared = json.loads(
        kbench("compare", "--runs", tmp_path / "0", tmp_path / "1", "--json").stdout
    )
    assert [row["verdict"] for row in compared["results"]] == ["same", "same"]


@pytest.mark.parametrize(
    "damage",
    [
        {"launches": [{"name": "add"}]},
        {"roofline": {"bound": "luck", "fraction": 1}},
        {"labels": {"rule": 1}},
        {"median_ns": -1},
        {"position": 1},
    ],
)
def test_a_brief_reading_refuses_the_same_damage(damage, tmp_path):
    path = mixed(tmp_path).path / "run.json"
    index = json.loads(path.read_text())
    index["results"][0] |= damage
    path.write_text(json.dumps(index))
    with pytest.raises(InputError) as whole:
        load_each([path])
    with pytest.raises(InputError) as brief:
        load_each([path], read=BriefReader())
    assert str(brief.value) == str(whole.value)


@pytest.mark.parametrize("layout", [None, {}, {"indent": 1}, {"sort_keys": True}])
@pytest.mark.parametrize("name", ["vec", '}, {"case":', "\udc80"])
def test_a_brief_reading_takes_any_layout(layout, name, tmp_path):
    path = mixed(tmp_path).path / "run.json"
    path.write_text(path.read_text().replace('"vec"', json.dumps(name)))
    if layout is not None:
        path.write_text(json.dumps(json.loads(path.read_text()), **layout))
    (whole,), (brief,) = load_each([path]), load_each([path], read=BriefReader())
    assert replace(brief, results=()) == replace(whole, results=())
    for kept, row in zip(brief.results, whole.results, strict=True):
        assert (type(kept), kept.key, kept.time_ns) == (type(row), row.key, row.time_ns)
        assert kept.accuracy is None


def test_an_export_keeps_a_record_once_and_refuses_one_with_a_repeated_key(tmp_path):
    run = mixed(tmp_path)
    assert len(make_bundle([run, run]).document["runs"]) == 3
    path = next(run.path.glob("records/*.json"))
    path.write_text(path.read_text().replace('"kind":', '"kind": "other", "kind":', 1))
    with pytest.raises(InputError, match="given twice"):
        make_bundle([run])


def test_yaml_text_keeps_every_type():
    words = ["", "n", "no", "null", "1e3", "a: b", "two\nlines", "ends ", "é😀", "plain words"]
    document = {"words": words, "on": [1, 1.0, True, None, 1e-7, 1e22, -2], "empty": [{}, []]}
    assert repr(yaml.safe_load(yaml_text(document))) == repr(document)


@pytest.mark.parametrize("length", [1, 63, 64, 65, 200])
def test_levels_are_the_cheapest_split(length):
    noise = np.random.default_rng(length)
    values = np.cumsum(noise.normal(size=length) * (noise.random(length) < 0.2))
    values += noise.normal(0, 0.1, length)
    price = 4 * 0.1**2 * np.log(max(length, 20))

    def cost(start, stop):
        return price + (stop - start) * values[start:stop].var()

    least = [0.0]
    for stop in range(1, length + 1):
        least.append(min(least[start] + cost(start, stop) for start in range(stop)))
    spans = segment(values, 0.1)
    assert list(itertools.chain(*spans)) == list(range(length))
    assert sum(cost(span.start, span.stop) for span in spans) == pytest.approx(least[-1])

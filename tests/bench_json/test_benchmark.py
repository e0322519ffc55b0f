"""The script that counts the bench.json files that load."""

import pytest

from benchmarks import bench_json
from tests.bench_json.test_dialect import DICE, document
from tests.spec.files import write


def test_it_gives_the_share_and_each_reason(tmp_path, monkeypatch, capsys):
    write(tmp_path / "good", document(DICE), "bench.json")
    write(tmp_path / "bad", document({"dist": "zipf"}), "bench.json")
    monkeypatch.setattr("sys.argv", ["bench_json", str(tmp_path)])
    with pytest.raises(SystemExit, match="1"):
        bench_json.main()
    printed = capsys.readouterr().out
    assert "unknown dist 'zipf'" in printed
    assert "1 of 2, with 1 cases and 1 inputs drawn | 50%, **missed**" in printed

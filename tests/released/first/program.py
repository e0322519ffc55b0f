"""Uses the first release's Python API, commands and flags, and prints what it saw as JSON.

Run it in a copy of this folder that has `kernels/` beside `cases/`, with `kbench` on the PATH and
`plugin/` on the PYTHONPATH. The results that it stores are left in `stored/`.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import kbench

COMMANDS = "run check compare compile tune history report export import validate list new doctor"
ROW = "op case implementation status reason median_ns speedup speedup_interval warnings"
COMPARED_ROW = "op case implementation verdict speedup interval reason base head"
LISTED = ("op", "case", "preset", "inputs", "outputs", "attrs", "implementations")
ONE = "scale.yaml --backend queued --case small"
seen = {}


def command(line, exits=0):
    done = subprocess.run(["kbench", *shlex.split(line)], capture_output=True, text=True)
    assert done.returncode == exits, f"{line}: {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def keys(value, depth, path=""):
    """The path of every key in a JSON value, down to that depth."""
    if isinstance(value, list | tuple):
        return {key for item in value for key in keys(item, depth, f"{path}[]")}
    if not isinstance(value, dict) or not depth:
        return set()
    below = (keys(item, depth - 1, f"{path}.{key}") for key, item in value.items())
    return {f"{path}.{key}" for key in value}.union(*below)


def as_json(line, exits=0, depth=2):
    document = json.loads(command(f"{line} --json", exits))
    name = f"keys of {line.split()[0]}"
    seen[name] = sorted({*seen.get(name, ()), *keys(document, depth)})
    return document.get("results", document)


def raises(error, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except error as raised:
        assert isinstance(raised, kbench.KbenchError)
        return str(raised)
    raise AssertionError(f"{function.__name__} raised no {error.__name__}")


def commit(message):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "--all"], ["commit", "--message", message]):
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def flags():
    for name in COMMANDS.split():
        options = command(f"{name} --help").partition("Options:")[2]
        listed = re.findall(r"^  (--[a-z-]+)(?: \[(\w+\|[\w|]+)\])?", options, re.MULTILINE)
        seen[f"flags of {name}"] = [
            f"{flag} {choice}".strip() for flag, choices in listed for choice in choices.split("|")
        ]


def case_files():
    command("validate cases scale.yaml spellings.yaml borrows.yaml")
    for file in [*sorted(Path("cases").iterdir()), "spellings.yaml"]:
        rows = as_json(f"list {file}")
        text = json.dumps([[row[key] for key in LISTED] for row in rows], sort_keys=True)
        seen[f"cases of {file}"] = [f"{len(rows)} {hashlib.sha256(text.encode()).hexdigest()}"]
    rows = as_json("check spellings.yaml --backend queued --device 0 --timeout 200")
    assert {row["status"] for row in rows} == {"checked"}
    inputs = sorted(Path(os.environ["SEEN_INPUTS"]).iterdir())
    seen["inputs"] = [f"{file.name} {file.read_text()}" for file in inputs]
    command("check bench.json --op sum --reference spellings.py:accumulate --backend queued")


def python_api():
    assert isinstance(kbench.__version__, str)
    chosen = {"op": "scale", "preset": "smoke", "case": ["sm*"], "variables": {"n": 2048}}
    chosen |= {"backend": "queued", "device": 0, "protocol": "cold", "timeout": 200.0}
    chosen |= {"shard": "1/1", "progress": False}
    run = kbench.run(
        [Path("scale.yaml")],
        impl=["in_blocks", "wrong", "declines"],
        candidate=["scale.py:wrong", "scale.py:declines@torch"],
        reference="scale.py:reference",
        out="stored/run",
        resume=False,
        profile=False,
        **chosen,
    )
    statuses = ["passed", "passed", "incorrect_numerical", "skipped"]
    assert [row.status for row in run.results] == statuses and run.exit_code == 1
    low, high = run.results[1].speedup_interval
    assert 0 < low <= run.results[1].speedup <= high and run.results[2].median_ns is None
    printed = kbench.load("stored/run").to_json()["results"]
    for row, shown in zip(run.results, printed, strict=True):
        assert all(json.dumps(getattr(row, k)) == json.dumps(shown[k]) for k in ROW.split())

    # The threshold is so wide that no noise can make equal code slower.
    chosen |= {"impl": (), "candidate": (), "reference": None, "runs": False, "build": "true"}
    compared = kbench.compare(
        "HEAD~", "HEAD", "scale.yaml", threshold=90, out="stored/comparison", **chosen
    )
    verdicts = {row.implementation: row.verdict for row in compared.results}
    assert verdicts["in_blocks"] == "broken" and compared.exit_code == 1
    assert all(hasattr(row, key) for row in compared.results for key in COMPARED_ROW.split())
    seen["keys of a comparison"] = sorted(keys(compared.to_json(), 3))

    assert "missing.yaml" in raises(kbench.InputError, kbench.run, "missing.yaml")
    raises(kbench.InputError, kbench.load, "cases")
    assert "plug" in raises(kbench.MachineError, kbench.run, "scale.yaml", backend="absent")


def commands():
    for shard in (1, 2):
        where = f"--shard {shard}/2 --out stored/shards/{shard} --protocol batch"
        as_json(f"run scale.yaml --backend queued {where}")
    assert len(kbench.load("stored/shards").results) == 4
    command(f"run {ONE} --protocol kernelbench --set n=512 --out out/mean")
    command(f"run {ONE} --profile")
    command(f"check {ONE} --candidate scale.py:wrong", exits=1)
    command(f"run {ONE} --out stored/run", exits=2)
    command("run scale.yaml --case nothing", exits=2)
    command("check scale.yaml --backend absent", exits=3)
    assert as_json(f"tune {ONE} --budget 1")[0]["verdict"] == "kept"
    as_json("doctor --backend queued --device 0", depth=1)
    as_json("compile tile_reverse --case loom-64 --impl cuda --target sm_90 --fail-on-spill")

    as_json("compare --runs stored/shards stored/shards --threshold 20", depth=3)
    assert "|" in command("compare --runs stored/shards stored/shards --format markdown")
    as_json("history stored/shards --threshold 20", depth=3)
    for form in ("table", "markdown", "html"):
        assert "in_blocks" in command(f"report stored/run --format {form}")
    seen["columns"] = command("report stored/run --format csv").splitlines()[0].split(",")
    command("export stored/run --out stored/bundle.yaml")
    record = min(Path("stored/run/records").glob("*reference*"))
    command(f"import {record} --out stored/imported --observed-at 2026-03-05")
    command("validate stored")
    command("new fresh")
    command("validate fresh.yaml")
    command("new fresh", exits=2)


for variable, folder in (("QUEUED_CALLS", "out/calls"), ("SEEN_INPUTS", "out/inputs")):
    Path(folder).mkdir(parents=True)
    os.environ[variable] = str(Path(folder).resolve())
Path(".gitignore").write_text("/out\n/stored\n/kernels\n__pycache__\n")
right = Path("scale.py").read_text()
commit("Scale a vector")
Path("scale.py").write_text(right.replace("torch.mul", "torch.add"))
commit("Break in_blocks")
Path("scale.py").write_text(right)

flags()
case_files()
python_api()
commands()
seen["methods called"] = sorted(file.name for file in Path("out/calls").iterdir())
print(json.dumps(seen, indent=1))

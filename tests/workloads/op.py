"""A case file and its Python file in a scratch folder, and the commands on them."""

import textwrap

import pytest

from kbench.errors import InputError
from kbench.spec.load import load_cases
from tests.support import kbench, rows
from tests.toy import by_name

X = "x: {shape: [8, 64], dtype: float32, dist: normal}"


def write(
    folder, source, candidates=(), case=f"inputs: {{{X}}}", top="", reference="k.py:reference"
):
    """`case` is the case's keys, in YAML. A candidate is a function's name, or its entry."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "k.py").write_text(
        "import torch\nF = torch.nn.functional\n" + textwrap.dedent(source)
    )
    named = ", ".join(each if ":" in each else f"{each}: k.py:{each}" for each in candidates)
    keys = textwrap.indent(textwrap.dedent(case).strip(), "    ")
    text = f"reference: {reference}\ncandidates: {{{named}}}\n{top}\ncases:\n  - name: c\n{keys}\n"
    (folder / "c.yaml").write_text(text)
    return folder / "c.yaml"


def check(file, *options, **how):
    return by_name(rows(kbench("check", file, *options, "--json", **how)))


def run(file, *options, **how):
    out = file.parent / f"run{len(list(file.parent.glob('run*')))}"
    return by_name(rows(kbench("run", file, *options, "--out", out, "--json", **how)))


def verdicts(found):
    return {name: row["status"] for name, row in found.items() if name != "reference"}


def refusal(file):
    with pytest.raises(InputError) as caught:
        load_cases([file])
    return str(caught.value)

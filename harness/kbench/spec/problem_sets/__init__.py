"""Problems in other tools' formats, as cases. No code of theirs runs here."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kbench.model.case import DEFINITION, KERNELBENCH, REFERENCE, Case
from kbench.model.options import Selection
from kbench.spec import filters
from kbench.spec.nodes import Node, Problems, hint, quote
from kbench.spec.overrides import Setting
from kbench.spec.problem_sets import definitions, kernelbench
from kbench.spec.sweep import point_name

_READERS = {KERNELBENCH: kernelbench.read_problems, DEFINITION: definitions.read_definitions}


def load_problems(
    kind: str,
    files: Sequence[Path],
    selection: Selection,
    settings: Mapping[str, Setting],
    problems: Problems,
) -> list[Case]:
    if selection.reference:
        problems.add(Node(None, "--reference"), "a problem has its own reference; leave this out")
    cases = _told_apart(_READERS[kind](files, selection, settings, problems), problems)
    if problems.count:
        return cases
    if selection.op:
        filters.require("--op", [selection.op], [case.op for case in cases], "ops", problems)
        cases = [case for case in cases if case.op == selection.op]
    if selection.presets:
        known = [case.preset for case in cases if case.preset]
        filters.require("--preset", selection.presets, known, "presets", problems)
        cases = [case for case in cases if case.preset in selection.presets]
    if cases := cases and filters.by_name(cases, selection.cases, problems):
        _check_settings(cases, settings, problems)
        cases = _by_implementation(cases, selection.impls, problems)
    return cases


def _told_apart(cases: list[Case], problems: Problems) -> list[Case]:
    """Problems of one name get their folders' names as well."""
    files: dict[str, set[Path]] = {}
    for case in cases:
        files.setdefault(case.op, set()).add(case.file)
    named: dict[tuple[str, str], Case] = {}
    for case in cases:
        if len(twins := files[case.op]) > 1:
            group = str(case.file.with_suffix("").relative_to(os.path.commonpath(twins)))
            case = replace(case, group=group, name=point_name(group, case.point))
        if named.setdefault((case.op, case.name), case) is not case:
            problems.add(Node(None, "--set"), f"{quote(case.name)} is listed twice; remove one")
    return list(named.values())


def _check_settings(
    cases: Sequence[Case], settings: Mapping[str, Setting], problems: Problems
) -> None:
    used = {word.partition("=")[0] for case in cases for word in case.set_words}
    known = dict.fromkeys(name for case in cases for name in case.settable)
    for name in settings.keys() - used:
        fix = hint(name, known, "they have")
        problems.add(Node(None, "--set"), f"no chosen problem has a size {quote(name)}; {fix}")


def _by_implementation(cases: list[Case], impls: Sequence[str], problems: Problems) -> list[Case]:
    if not impls:
        return cases
    known = [REFERENCE, *(each.name for case in cases for each in case.candidates)]
    filters.require("--impl", impls, known, "implementations", problems)
    return [
        replace(case, candidates=tuple(each for each in case.candidates if each.name in impls))
        for case in cases
    ]

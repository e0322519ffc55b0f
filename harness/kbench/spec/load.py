"""From case files and options to validated, expanded cases."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kbench.collector import collector_paused
from kbench.errors import InputError
from kbench.model.case import Case
from kbench.model.memory import formula_is_off, tensor_bytes
from kbench.model.options import Selection
from kbench.spec import filters
from kbench.spec.build import CaseBuilder
from kbench.spec.casefile import CaseFile, read_case_file
from kbench.spec.discovery import find_case_files, problem_kind
from kbench.spec.nodes import Node, Problems, hint, quote
from kbench.spec.overrides import Setting, with_overrides
from kbench.spec.sweep import MAX_CASES, SweepPoint, added_axes, count_points, expand
from kbench.spec.template import Template, read_template
from kbench.text import printable

EVERYTHING = Selection()


def load_cases(paths: Sequence[str | Path], selection: Selection = EVERYTHING) -> list[Case]:
    """Load the selected cases, or raise `InputError` with every problem that was found."""
    problems = Problems()
    loaded = load_located(paths, selection, problems)
    problems.raise_any()
    return [case for case, _ in loaded]


def load_located(
    paths: Sequence[str | Path], selection: Selection, problems: Problems
) -> Sequence[tuple[Case, Template | None]]:
    """Each case, and its template if it has one. They are sound only if no problem was noted."""
    if not paths:
        raise InputError("no cases given: name a case file, a folder or a bundled op")
    settings = {name: Setting(name, given) for name, given in selection.variables.items()}
    found = find_case_files(paths, problems)
    if kind := _only_kind(found):
        from kbench.spec.problem_sets import load_problems  # A case file need not wait for it.

        return [(case, None) for case in load_problems(kind, found, selection, settings, problems)]
    if found and (selection.solution_folders or selection.workloads):
        flag = "--candidates" if selection.solution_folders else "--workloads"
        raise InputError(f"{flag} is for a problem set, and {found[0]} is a case file")
    with collector_paused():
        templates = _templates(_files(found, selection, problems), settings, problems)
        points = [point for each in templates for point in expand(each, problems)]
        _check_unique(templates, points, problems)
        return _build(_select(points, selection, problems), selection, settings, problems)


def _only_kind(files: Sequence[Path]) -> str | None:
    """The kind of problem that the files hold, or None for case files."""
    kinds = {problem_kind(file): file for file in files}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise InputError(
            f"{first} and {second} are in different formats; give each its own command"
        )
    return next(iter(kinds), None)


def _files(paths: Sequence[Path], selection: Selection, problems: Problems) -> list[CaseFile]:
    files = []
    for path in paths:
        with problems:
            files.append(read_case_file(path, selection, problems))
    return filters.by_op(files, selection.op, problems)


def _templates(
    files: list[CaseFile], settings: Mapping[str, Setting], problems: Problems
) -> list[Template]:
    written = [(node, file) for file in files for node in file.cases]
    if len(written) > MAX_CASES:
        _refuse_count(written[MAX_CASES][0], problems)
    templates, count = [], 0
    for node, file in written:
        template = with_overrides(read_template(node, file, problems), settings, problems)
        templates.append(template := _without_idle_axes(template))
        count += count_points(template)
        if count > MAX_CASES:
            listed = any(each.swept for each in template.overrides.values())
            place = Node(None, "--set") if listed else template.given.get("sweep", node)
            _refuse_count(place, problems)
    return templates


def _without_idle_axes(template: Template) -> Template:
    """`--set` does not sweep a var that this case never uses, which would only repeat its work."""
    if not (added := added_axes(template)):
        return template
    builder = CaseBuilder(trial := Problems())
    if first := next(expand(template, trial), None):
        builder.build(first)
    idle = set() if trial.count else set(added) - builder.effective
    kept = {name: each for name, each in template.overrides.items() if name not in idle}
    return replace(template, overrides=kept)


def _refuse_count(node: Node, problems: Problems) -> None:
    problems.add(node, f"this takes the cases past the limit of {MAX_CASES:,}; split them up")
    problems.raise_any()


def _check_unique(templates: list[Template], points: list[SweepPoint], problems: Problems) -> None:
    owners: dict[tuple[str, str], Template] = {}
    reported: set[int] = set()
    names = [(each.name, each) for each in templates] + [(p.name, p.template) for p in points]
    for name, template in names:
        first = owners.setdefault((template.file.op, name), template)
        if first is not template and id(template) not in reported:
            reported.add(id(template))
            places = f"{first.node.place} and {template.node.place}"
            problems.add(template.node, f"two cases are named {quote(name)}: {places}; rename one")


def _select(points: list[SweepPoint], selection: Selection, problems: Problems) -> list[SweepPoint]:
    if problems.count:
        return points  # What a filter asks for may be in the part that is broken.
    points = filters.by_preset(points, selection.presets, problems)
    if points:
        points = filters.by_name(points, selection.cases, problems)
    if points:
        filters.check_impls(points, selection.impls, problems)
    return points


def _build(
    points: list[SweepPoint],
    selection: Selection,
    settings: Mapping[str, Setting],
    problems: Problems,
) -> list[tuple[Case, Template]]:
    builder = CaseBuilder(problems)
    loaded = []
    broken: dict[int, Template] = {}
    for point in points:
        before = problems.count
        case = builder.build(point)
        if problems.count > before:
            broken[id(point.template)] = point.template
        if case is not None:
            if selection.impls:
                wanted = filters.wanted_impls(point.template.file, selection.impls)
                case = replace(
                    case, candidates=tuple(c for c in case.candidates if c.name in wanted)
                )
            loaded.append((case, point.template))
    for template in broken.values():
        for name in template.overrides:
            if advice := settings[name].advice(template):
                problems.add(settings[name].place, advice)
    if not problems.count:
        for name in settings.keys() - builder.effective:
            problems.add(Node(None, "--set"), _unused_override(name, points))
    return loaded


def _unused_override(name: str, points: list[SweepPoint]) -> str:
    known = dict.fromkeys(var for point in points for var in point.variables)
    if name in known:
        return f"{quote(name)} would change nothing: no chosen case's tensors or attrs use it"
    return f"no chosen case has a var {quote(name)}; {hint(name, known, 'their vars')}"


def formula_warnings(cases: Iterable[Case]) -> list[str]:
    """A warning for each case, or first point of a sweep, whose formula is far off its shapes."""
    found: dict[tuple[str, str], str] = {}
    for case in cases:
        actual = None if case.bytes_per_call is None else tensor_bytes(case)
        if actual is not None and formula_is_off(case.bytes_per_call, actual):
            found.setdefault(
                (case.op, case.group),
                f"{printable(case.name)}: the bandwidth formula gives {case.bytes_per_call:,.0f} "
                f"bytes, but the inputs and outputs hold {actual:,}",
            )
    return list(found.values())

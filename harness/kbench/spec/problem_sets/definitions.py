"""The definitions of flashinfer-bench and SOL-ExecBench: a case for each of their workloads."""

import keyword
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kbench.model.case import (
    DEFINITION,
    GENERATE,
    REFERENCE,
    SAFE_INTEGER,
    Case,
    Implementation,
    Output,
    Pending,
    Problem,
    Tolerance,
)
from kbench.model.definitions import Argument, Definition
from kbench.model.dtypes import DType, find_dtype
from kbench.model.options import Selection
from kbench.spec import fields
from kbench.spec.nodes import Invalid, Node, Problems, hint, listing, quote
from kbench.spec.overrides import Setting
from kbench.spec.problem_sets.axes import bound_axes
from kbench.spec.problem_sets.catalog import catalog_entry
from kbench.spec.problem_sets.definition_inputs import Inputs
from kbench.spec.problem_sets.definition_solutions import find_solutions
from kbench.spec.problem_sets.workloads import WorkloadFiles, Written, read_document, with_settings
from kbench.spec.sweep import point_name

_SAMPLED = "a sampler is judged by the distribution of many calls, which kbench does not test"


def read_definitions(
    files: Sequence[Path],
    selection: Selection,
    settings: Mapping[str, Setting],
    problems: Problems,
) -> list[Case]:
    definitions = {}
    for file in files:
        with problems:
            definitions[file] = _checked(read_document(Definition, file), Node(None, str(file)))
    if not definitions:
        return []
    solutions = find_solutions(definitions, selection, problems)
    workloads, cases = WorkloadFiles(selection.workloads, problems), []
    for file, definition in definitions.items():
        with problems:
            blank = _blank_case(file, definition, solutions[file])
            written = list(
                with_settings(workloads.of(definition, file), definition, file, settings)
            )
            if not written and len(files) == 1:
                raise Invalid(Node(None, str(file)), _no_workloads(definition, selection))
            if not written:
                cases.append(_skipped(blank, _no_workloads(definition, selection)))
            cases += _cases(blank, definition, written, selection, problems)
    return cases


def _checked(definition: Definition, place: Node) -> Definition:
    fields.label(definition.name, place, "the name")
    if both := definition.inputs.keys() & definition.outputs.keys():
        raise Invalid(place, f"{quote(min(both))} is both an input and an output")
    for name, argument in {**definition.inputs, **definition.outputs}.items():
        if not name.isidentifier() or keyword.iskeyword(name):
            raise Invalid(place, f"{quote(name)} cannot name a Python parameter")
        if not find_dtype(_spelled(argument)):
            raise Invalid(place, f"{name} has the unknown dtype {quote(argument.dtype)}")
        for axis in argument.shape or ():
            if not (str(axis).isdecimal() or axis in definition.axes):
                fix = hint(str(axis), definition.axes, "the axes are")
                raise Invalid(place, f"{name} has the unknown axis {quote(axis)}; {fix}")
    return definition


def _blank_case(file: Path, definition: Definition, solutions: Sequence[Implementation]) -> Case:
    problem = Problem(DEFINITION, path := file.resolve())
    return Case(
        name=definition.name,
        op=definition.name,
        group=definition.name,
        file=path,
        inputs=(),
        outputs=(),
        reference=Implementation(REFERENCE, path, "run", problem=problem),
        # A plain function takes its arguments by name, as it would from any case.
        candidates=tuple(
            each if each.path.suffix == ".py" else replace(each, problem=problem)
            for each in solutions
        ),
        settable=(*definition.variable_axes, *definition.scalar_inputs),
        catalog=catalog_entry(definition, {}),
    )


def _cases(
    blank: Case,
    definition: Definition,
    workloads: Sequence[Written],
    selection: Selection,
    problems: Problems,
) -> Iterator[Case]:
    counts = Counter(point_name("", each.point) for each in workloads)
    short = Counter(each.entry.uuid[:8] for each in workloads)
    for number, written in enumerate(workloads, 1):
        point, uuid = written.point, written.entry.uuid
        if counts[point_name("", point)] > 1:
            point["uuid"] = uuid[:8] if short[uuid[:8]] == 1 else uuid or str(number)
        with problems:
            named = replace(blank, name=point_name(blank.name, point), point=point)
            yield _case(named, definition, written, selection)


def _case(blank: Case, definition: Definition, written: Written, selection: Selection) -> Case:
    entry, place = written.entry, written.place
    if unknown := entry.inputs.keys() - definition.inputs.keys():
        fix = hint(min(unknown), definition.inputs, "it has")
        raise Invalid(place, f"{definition.name} has no input {quote(min(unknown))}; {fix}")
    axes = bound_axes(definition, entry.axes, place)

    def layout(name: str, argument: Argument) -> tuple[tuple[int, ...], DType]:
        shape = tuple(axes[a] if a in axes else int(a) for a in map(str, argument.shape or ()))
        if math.prod(shape) > SAFE_INTEGER:
            raise Invalid(place, f"{name} is over the limit of 2**53 - 1 elements")
        dtype = find_dtype(_spelled(argument))
        assert dtype
        return shape, dtype

    inputs = Inputs(definition, written, (blank.file, selection.originals))
    for name, argument in definition.inputs.items():
        inputs.add(name, *layout(name, argument))
    # It was chosen as a distance from the reference, which may itself be farther from the oracle.
    bounds = entry.tolerance
    tolerance = Tolerance(bounds.max_atol, bounds.max_rtol, widens=True) if bounds else None
    case = replace(
        blank,
        inputs=tuple(inputs.tensors),
        outputs=tuple(Output(n, *layout(n, a), tolerance) for n, a in definition.outputs.items()),
        attrs=inputs.numbers,
        tolerance=tolerance,
        set_words=written.set_words,
        catalog=catalog_entry(definition, entry.axes),
        pending=Pending() if inputs.recipes or any(t.fill.file for t in inputs.tensors) else None,
    )
    if inputs.recipes:
        variables = {"recipes": inputs.recipes, "given": {**axes, **inputs.numbers}}
        generate = replace(blank.reference, name=GENERATE, function=GENERATE)
        case = replace(case, generate=generate, variables=variables)
    if definition.op_type == "sampling":
        return _skipped(case, _SAMPLED)
    return _skipped(case, inputs.lacking) if inputs.lacking else case


def _skipped(case: Case, reason: str) -> Case:
    return replace(case, pending=Pending(failure=("skipped", reason)))


def _no_workloads(definition: Definition, selection: Selection) -> str:
    if selection.workloads:
        return f"{selection.workloads} has no workload for {quote(definition.name)}"
    free = listing(definition.variable_axes)
    return f"no workloads were found; name them with --workloads, or --set each of: {free}"


def _spelled(argument: Argument) -> str:
    """Both tools count a shape of float4 in pairs, as torch does."""
    return "float4_e2m1fn_x2" if argument.dtype == "float4_e2m1" else argument.dtype

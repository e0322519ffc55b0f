"""A case as written: its structure is checked once, however many points its sweep has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kbench.model.case import Implementation
from kbench.spec import fields
from kbench.spec.casefile import CaseFile
from kbench.spec.fields import Fields
from kbench.spec.fills import DIST_PARAMETERS
from kbench.spec.implementations import read_check
from kbench.spec.nodes import Invalid, Node, Problems, hint, quote

_KEYS = (
    *("name", "preset", "vars", "args", "sweep", "attrs", "inputs", "outputs", "mutates"),
    *("bench", "tolerance", "check", "precision", "tunables", "tunableSpace", "provenance"),
)
_INPUT_KEYS = ("shape", "dtype", "dist", "data", "vary", *DIST_PARAMETERS)
_OUTPUT_KEYS = ("shape", "dtype", "tolerance", "dist")
_METRICS = ("bandwidth", "gflops")


@dataclass(frozen=True, slots=True)
class Tensor:
    node: Node
    given: Fields


@dataclass(frozen=True, slots=True)
class Override:
    """What `--set` gives one of a case's vars."""

    values: tuple[Node, ...]
    swept: bool  # A list is a sweep even if it has one value.


@dataclass(frozen=True, slots=True)
class Template:
    file: CaseFile
    node: Node  # Messages about the case point here, at its name.
    given: Fields
    name: str
    preset: str | None
    variables: Fields
    sweep: Mapping[str, list[Node]]
    attrs: Fields
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    shapes: Fields
    mutates: tuple[str, ...]
    check: Implementation | None
    metrics: Fields
    primary: bool
    provenance: Mapping[str, Any]
    overrides: Mapping[str, Override] = field(default_factory=dict)


def read_template(case: Node, file: CaseFile, problems: Problems) -> Template:
    """Read a case. What is broken is reported and left out, so that the rest can be checked."""
    given = fields.record(case, "a case", _KEYS, problems)
    name, preset, primary = f"(line {case.line})", None, False
    mutates: tuple[str, ...] = ()
    metrics: Fields = {}
    with problems:
        name = fields.text(fields.required(given, "name", case, "a case"), "`name`")
    with problems:
        preset = fields.text(given["preset"], "`preset`") if "preset" in given else None
    inputs = _tensors(given.get("inputs"), "input", _INPUT_KEYS, problems)
    outputs = _tensors(given.get("outputs"), "output", _OUTPUT_KEYS, problems)
    attrs = _mapping(given, "attrs", problems)
    _check_names(inputs, outputs, attrs, _mapping(given, "tunables", problems), problems)
    with problems:
        mutates = _mutates(given.get("mutates"), inputs, file.aliases)
        if not mutates and not outputs and not _is_malformed(given.get("outputs")):
            raise Invalid(case, "a case needs `outputs`, or `mutates` for an op that is in place")
    with problems:
        bench = fields.record(given.get("bench"), "`bench`", ("primary", "metrics"), problems)
        metrics = _metrics(bench.get("metrics"), problems)
        primary = fields.flag(bench.get("primary"), "primary")
    check = None
    with problems:
        check = read_check(given["check"]) if "check" in given else None
    tensors = {**outputs, **inputs}.items()
    return Template(
        file=file,
        node=given.get("name", case),
        given=given,
        name=name,
        preset=preset,
        variables=_mapping(given, "vars", problems),
        sweep=_sweep(_mapping(given, "sweep", problems), problems),
        attrs=attrs,
        inputs=inputs,
        outputs=outputs,
        shapes={key: tensor.given["shape"] for key, tensor in tensors if "shape" in tensor.given},
        mutates=mutates,
        check=check,
        metrics=metrics,
        primary=primary,
        provenance=_provenance(given.get("provenance")),
    )


def _is_malformed(node: Node | None) -> bool:
    return node is not None and not isinstance(node.value, dict)


def _mapping(given: Fields, key: str, problems: Problems) -> Fields:
    with problems:
        return fields.mapping(given.get(key), f"`{key}`")
    return {}


def _tensors(
    group: Node | None, role: str, keys: tuple[str, ...], problems: Problems
) -> dict[str, Tensor]:
    tensors = {}
    with problems:
        for name, node in fields.present(group, f"`{role}s`").items():
            tensors[name] = Tensor(node, {})
            with problems:
                what = f"the {role} {quote(name)}"
                tensors[name] = Tensor(node, fields.record(node, what, keys, problems))
                _check_tensor(tensors[name], role, what)
    return tensors


def _check_tensor(tensor: Tensor, role: str, what: str) -> None:
    needed = ("shape", "dtype") if role == "input" else ("dtype",)
    missing = [f"`{key}`" for key in needed if key not in tensor.given]
    if missing:
        raise Invalid(tensor.node, f"{what} needs {' and '.join(missing)}")
    if role == "output" and "dist" in tensor.given and tensor.given["dist"].value != "empty":
        fix = "for a buffer that is read and written, list an input under `mutates`"
        raise Invalid(tensor.given["dist"], f"an output's `dist` can only be `empty`; {fix}")


def _check_names(
    inputs: Mapping[str, Tensor],
    outputs: Mapping[str, Tensor],
    attrs: Fields,
    tunables: Fields,
    problems: Problems,
) -> None:
    """All four kinds are bound to parameters by name, so no two may share one."""
    roles: dict[str, str] = {}
    for role, nodes in (
        ("input", {name: tensor.node for name, tensor in inputs.items()}),
        ("output", {name: tensor.node for name, tensor in outputs.items()}),
        ("attr", attrs),
        ("tunable", tunables),
    ):
        for name, node in nodes.items():
            with problems:
                fields.check_parameter_name(name, node, role)
            first = roles.setdefault(name, role)
            if first != role:
                in_place = (first, role) == ("input", "output")
                fix = (
                    f"write `mutates: [{name}]` to update it in place" if in_place else "rename it"
                )
                problems.add(node, f"the {role} {quote(name)} has the name of an {first}; {fix}")


def _mutates(
    node: Node | None, inputs: Mapping[str, Tensor], aliases: Mapping[str, str]
) -> tuple[str, ...]:
    names = []
    for item in fields.items(node):
        name = fields.text(item, "a name under `mutates`")
        names.append(aliases.get(name, name))
        if names[-1] not in inputs:
            fix = hint(name, inputs, "the inputs are")
            raise Invalid(item, f"`mutates` names {quote(name)}, which is not an input; {fix}")
    return tuple(dict.fromkeys(names))


def _sweep(axes: Fields, problems: Problems) -> dict[str, list[Node]]:
    sweep = {}
    for name, node in axes.items():
        with problems:
            if node.value == []:
                raise Invalid(node, f"the sweep of {quote(name)} needs at least one value")
            if node.value is not None:
                sweep[fields.label(name, node, "the var")] = fields.items(node)
    return sweep


def _metrics(node: Node | None, problems: Problems) -> Fields:
    formulas: dict[str, Node] = {}
    for item in fields.items(node):
        with problems:
            given = fields.record(item, "a metric", ("type", "value", "name"), problems)
            kind = fields.text(fields.required(given, "type", item, "a metric"), "`type`").lower()
            if kind not in _METRICS:
                fix = hint(kind, _METRICS, "the types are")
                raise Invalid(given["type"], f"unknown metric {quote(kind)}; {fix}")
            if kind in formulas:
                raise Invalid(item, f"`{kind}` was already given on line {formulas[kind].line}")
            formulas[kind] = fields.required(given, "value", item, "a metric")
    return formulas


def _provenance(node: Node | None) -> dict[str, Any]:
    notes = {} if node is None else node.plain()
    return notes if isinstance(notes, dict) else {"notes": notes}

"""A case as written: its structure is checked once, however many points its sweep has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kbench.model.case import Implementation
from kbench.spec import fields
from kbench.spec.casefile import CaseFile
from kbench.spec.fields import Fields
from kbench.spec.fills import DIST_PARAMETERS
from kbench.spec.implementations import read_function
from kbench.spec.nodes import Invalid, Node, Problems, hint, quote
from kbench.spec.sources import is_plain_function
from kbench.spec.tensor_files import is_file_data

_KEYS = (
    *("name", "preset", "vars", "args", "sweep", "attrs", "inputs", "outputs", "mutates"),
    *("bench", "tolerance", "check", "precision", "tunables", "tunableSpace", "provenance"),
    *("generate", "grad", "pass", "init"),
)
_INPUT_KEYS = ("shape", "dtype", "dist", "data", "vary", "strides", "static", *DIST_PARAMETERS)
_NOTE_KEYS = {"vary", "static"}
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
    generate: Implementation | None
    grad: tuple[str, ...]
    open_ended: bool  # Code may add inputs: `generate` its tensors, or a module its weights.
    infer_outputs: bool
    notes: Mapping[str, Tensor]  # These describe tensors that only running code will make.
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
    reference = file.reference
    open_ended = "generate" in given or bool(
        reference and not is_plain_function(reference.path, reference.function)
    )
    grad: tuple[str, ...] = ()
    inputs = _tensors(given.get("inputs"), "input", _INPUT_KEYS, problems)
    outputs = _tensors(given.get("outputs"), "output", _OUTPUT_KEYS, problems)
    notes = {
        n: t for n, t in inputs.items() if open_ended and t.given and t.given.keys() <= _NOTE_KEYS
    }
    if "grad" in given or "pass" in given:
        notes |= {name: tensor for name, tensor in outputs.items() if name.startswith("grad_")}
    with problems:
        grad = _input_names(given, "grad", None if open_ended else inputs, file.aliases)
    with problems:
        mutates = _input_names(given, "mutates", None if open_ended else inputs, file.aliases)
    inputs, outputs = (
        _whole(inputs, notes, "input", problems),
        _whole(outputs, notes, "output", problems),
    )
    attrs = _mapping(given, "attrs", problems)
    _check_names(inputs, outputs, attrs, _mapping(given, "tunables", problems), problems)
    with problems:
        bench = fields.record(given.get("bench"), "`bench`", ("primary", "metrics"), problems)
        metrics = _metrics(bench.get("metrics"), problems)
        primary = fields.flag(bench.get("primary"), "primary")
    functions = {}
    for key in given.keys() & {"check", "generate"}:
        with problems:
            functions[key] = read_function(key, given[key])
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
        check=functions.get("check"),
        generate=functions.get("generate"),
        grad=grad,
        open_ended=open_ended,
        infer_outputs=not (outputs or mutates),
        notes=notes,
        metrics=metrics,
        primary=primary,
        provenance=_provenance(given.get("provenance")),
    )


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
    return tensors


def _whole(
    tensors: Mapping[str, Tensor], notes: Mapping[str, Tensor], role: str, problems: Problems
) -> dict[str, Tensor]:
    """The tensors that are described in full, and not just remarked on."""
    whole = {name: tensor for name, tensor in tensors.items() if notes.get(name) is not tensor}
    for name, tensor in whole.items():
        with problems:
            if isinstance(tensor.node.value, dict):
                _check_tensor(tensor, role, f"the {role} {quote(name)}")
    return whole


def _check_tensor(tensor: Tensor, role: str, what: str) -> None:
    needed = ("shape", "dtype") if role == "input" else ("dtype",)
    missing = [f"`{key}`" for key in needed if key not in tensor.given]
    if missing and not is_file_data(tensor.given.get("data")):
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


def _input_names(
    given: Fields, key: str, inputs: Mapping[str, Tensor] | None, aliases: Mapping[str, str]
) -> tuple[str, ...]:
    """Without `inputs`, the names are checked once a worker knows them all."""
    names = []
    for item in fields.items(given.get(key)):
        name = fields.text(item, f"a name under `{key}`")
        names.append(aliases.get(name, name))
        if inputs is not None and names[-1] not in inputs:
            fix = hint(name, inputs, "the inputs are")
            raise Invalid(item, f"`{key}` names {quote(name)}, which is not an input; {fix}")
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

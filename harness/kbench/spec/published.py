"""The bench.json files of Hugging Face's webgpu-kernels, respelt as kbench's own case files."""

import math
from collections.abc import Iterator

from kbench.spec import fields
from kbench.spec.fields import Fields
from kbench.spec.nodes import Invalid, Node, Problems, hint, quote
from kbench.spec.tree import repeat_limit

# The publisher writes none of these. They are listed, and not its own keys, so that a misspelt
# key is reported without changing what the rest of the file means.
_OWN_FILE_KEYS = {
    *("op", "reference", "candidates", "defaults", "aliases", "exact"),
    *("check", "precision", "generate", "tunables"),
}
_OWN_CASE_KEYS = {"sweep", "mutates", "tolerance", "check", "precision", "generate"}
_OWN_CASE_KEYS |= {"grad", "pass", "init"}
_OWN_TENSOR_KEYS = {"vary", "static", "strides", "tolerance"}

_ARRAYS = "fixtureArrays"
_POINTER = f"#/{_ARRAYS}/"
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_METRIC_LABELS = ("provenance", "unit")


def has_publishers_keys(root: Node) -> bool:
    """Whether a JSON document uses none of the keys that kbench adds to the publisher's."""
    cases = [_entries(case) for case in fields.items(_entries(root).get("cases"))]
    tensors = (tensor for case in cases for tensor in _tensors(case))
    return (
        _OWN_FILE_KEYS.isdisjoint(_entries(root))
        and all(map(_OWN_CASE_KEYS.isdisjoint, cases))
        and all(map(_OWN_TENSOR_KEYS.isdisjoint, tensors))
    )


def respelt(root: Node, problems: Problems) -> Node:
    """What is malformed is left as it is, for the usual checks to report."""
    top = _entries(root)
    if "cases" not in top or not isinstance(top["cases"].value, list):
        return root
    arrays = _Arrays(top.pop(_ARRAYS, None))
    cases = []
    for node in top["cases"].value:
        with problems:
            cases.append(_case(node, arrays) if isinstance(node.value, dict) else node)
    # A case that was left out must not be mistaken for a file without cases.
    if top["cases"].value and not cases:
        problems.raise_any()
    return root.holding(top | {"cases": top["cases"].holding(cases)})


def _entries(node: Node | None) -> dict[str, Node]:
    return dict(node.value) if node and isinstance(node.value, dict) else {}


def _tensors(case: Fields) -> Iterator[Fields]:
    for group in ("inputs", "outputs"):
        yield from map(_entries, _entries(case.get(group)).values())


class _Arrays:
    """The lists of values that a file's cases share."""

    def __init__(self, node: Node | None) -> None:
        self._arrays = {}
        for name, array in fields.mapping(node, f"`{_ARRAYS}`").items():
            if not isinstance(array.value, list) or any(x.spelling is None for x in array.value):
                raise Invalid(array, f"the array {quote(name)} must be a list of numbers")
            self._arrays[name] = array
        self._limit = repeat_limit(sum(len(array.value) for array in self._arrays.values()))
        self._repeated = 0

    def named_by(self, node: Node) -> Node:
        pointer = node.value.get("$ref")
        if len(node.value) != 1 or not pointer or not str(pointer.value).startswith(_POINTER):
            raise Invalid(node, f'`values` is a list, or {{"$ref": "{_POINTER}NAME"}}')
        name = pointer.value.removeprefix(_POINTER).replace("~1", "/").replace("~0", "~")
        if name not in self._arrays:
            fix = hint(name, self._arrays, f"`{_ARRAYS}` holds")
            raise Invalid(pointer, f"unknown array {quote(name)}; {fix}")
        self._repeated += len(self._arrays[name].value)
        if self._repeated > self._limit:
            raise Invalid(pointer, f"`$ref` repeats more than the limit of {self._limit:,} values")
        return node.holding(self._arrays[name].value)


def _case(node: Node, arrays: _Arrays) -> Node:
    case = _entries(node)
    if inputs := _entries(case.get("inputs")):
        listed = {name: _with_values(tensor, arrays) for name, tensor in inputs.items()}
        case["inputs"] = case["inputs"].holding(listed)
    if "args" in case and "vars" in case:
        _pass_arguments(case)
    _update_in_place(case)
    if (bench := _entries(case.get("bench"))).get("metrics"):
        case["bench"] = case["bench"].holding(bench | {"metrics": _metrics(bench["metrics"])})
    return node.holding(case)


def _with_values(node: Node, arrays: _Arrays) -> Node:
    """An input, or its `data`, with plain numbers for its values."""
    if not (entries := _entries(node)):
        return node
    if "data" in entries:
        entries["data"] = _with_values(entries["data"], arrays)
    if "values" in entries and isinstance(entries["values"].value, dict):
        entries["values"] = arrays.named_by(entries["values"])
    for key in entries.keys() & {"value", "values"}:
        entries[key] = _numbers(entries[key])
    return node.holding(entries)


def _numbers(node: Node) -> Node:
    """JSON has no NaN or infinity, so the publisher writes them as text."""
    if isinstance(node.value, list):
        return node.holding([_numbers(item) for item in node.value])
    if isinstance(node.value, str) and node.value in _NOT_FINITE:
        return node.holding(_NOT_FINITE[node.value])
    return node


def _pass_arguments(case: dict[str, Node]) -> None:
    """Beside `vars`, `args` are the op's own arguments, such as the `k` of a top-k."""
    node = case.pop("args")
    arguments = fields.mapping(node, "`args`")
    for key in ("vars", "attrs"):
        entries = fields.mapping(case.get(key), f"`{key}`")
        for name in arguments.keys() & entries.keys():
            if arguments[name].plain() != entries[name].plain():
                message = f"{quote(name)} has one value under `args` and another under `{key}`"
                raise Invalid(arguments[name], f"{message}; make them agree")
        case[key] = case.get(key, node).holding({**entries, **arguments})


def _update_in_place(case: dict[str, Node]) -> None:
    """An output that repeats an input's name, shape and dtype is that input, updated."""
    inputs, outputs = _entries(case.get("inputs")), _entries(case.get("outputs"))
    updated = [
        outputs.pop(name).holding(name)
        for name in list(outputs)
        if name in inputs and _layout(inputs[name]) == _layout(outputs[name])
    ]
    if updated:
        case["mutates"] = case["outputs"].holding(updated)
        case["outputs"] = case["outputs"].holding(outputs)


def _layout(tensor: Node) -> dict[str, object]:
    return {
        key: node.plain() for key, node in _entries(tensor).items() if key in ("shape", "dtype")
    }


def _metrics(node: Node) -> Node:
    """kbench reports one rate of each type, none of elements, and needs no labels."""
    kept: list[Node] = []
    for metric in fields.items(node):
        entries = {k: each for k, each in _entries(metric).items() if k not in _METRIC_LABELS}
        kind = _type(metric)
        alternative = "name" in entries and kind in map(_type, kept)
        if kind is None:
            kept.append(metric)
        elif kind != "elements" and not alternative:
            kept.append(metric.holding(entries))
    return node.holding(kept)


def _type(metric: Node) -> object:
    return _entries(metric).get("type", metric.holding(None)).value

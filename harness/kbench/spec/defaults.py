"""Merges `defaults` into a case, once both use the same names for the same things."""

from collections.abc import Mapping

from kbench.spec import fields
from kbench.spec.fields import Fields
from kbench.spec.fills import DIST_PARAMETERS, kind_named
from kbench.spec.nodes import Node, Problems, quote
from kbench.spec.scope import Scope

_TENSOR_GROUPS = ("inputs", "outputs")
_VALUE_KEYS = {"dist", "data", *DIST_PARAMETERS} - {"seed"}
_SHAPE_FREE_KEYS = ("tolerance", "mutates", "check", "precision", "grad", "pass")


def canonical(case: Node, what: str, aliases: Mapping[str, str], problems: Problems) -> Node:
    """The case with `args` spelt `vars`, and its tensors under their own names."""
    entries = _renamed(fields.mapping(case, what), {"args": "vars"}, problems)
    for group in _TENSOR_GROUPS:
        if aliases and group in entries and isinstance(entries[group].value, dict):
            tensors = _renamed(entries[group].value, aliases, problems)
            entries[group] = entries[group].holding(tensors)
    return case.holding(entries)


def _renamed(entries: Fields, names: Mapping[str, str], problems: Problems) -> dict[str, Node]:
    renamed: dict[str, Node] = {}
    for key, node in entries.items():
        name = names.get(key, key)
        if name in renamed:
            lines = f"on lines {renamed[name].line} and {node.line}"
            problems.add(node, f"{quote(name)} is given twice, under two names, {lines}")
        renamed[name] = node
    return renamed


def _merge(base: Node | None, over: Node, path: tuple[str, ...] = ()) -> Node:
    """Mappings merge key by key, null removes a key of `base`, and all else replaces."""
    if base is None or not (isinstance(base.value, dict) and isinstance(over.value, dict)):
        return over
    inherited = _inherited(base.value, over.value, path)
    # The order of outputs matters, so a case that lists them all decides it.
    entries = {} if inherited.keys() <= over.value.keys() else dict(inherited)
    for key, node in over.value.items():
        if node.value is None and key in inherited:
            entries.pop(key, None)
        else:
            entries[key] = _merge(inherited.get(key), node, (*path, key))
    return over.holding(entries)


def _inherited(base: Fields, over: Fields, path: tuple[str, ...]) -> Fields:
    """What `over` takes from `base`: not the parameters of a distribution that it replaces."""
    if len(path) == 2 and path[0] == "inputs" and _source(over) not in (None, _source(base)):
        unchanged = _source(over) == "uniform" and _source(base) is None
        return {key: node for key, node in base.items() if unchanged or key not in _VALUE_KEYS}
    if path[2:] == ("data",) and "kind" in over and "kind" in base:
        return base if over["kind"].value == base["kind"].value else {}
    return base


def _source(tensor: Fields) -> str | None:
    if "data" in tensor and tensor["data"].value is not None:
        return "data"
    return kind_named(str(tensor["dist"].value)) if "dist" in tensor else None


def complete(case: Node, own: Node | None, borrowed: Node | None) -> Node:
    """Merge the case over its file's own defaults, and those over the ones that it borrows."""
    alone = _with_defaults(own, case)
    if borrowed is None:
        return alone
    # A case that spells out all its tensors, as in bench.json, must not gain the bundled op's.
    if _spells_out_tensors(alone.value):
        borrowed = _shape_free(borrowed)
    return _with_defaults(borrowed if own is None else _with_defaults(borrowed, own), case)


def _with_defaults(defaults: Node | None, case: Node) -> Node:
    """A var that the case fixes is not swept by its defaults."""
    if defaults is not None and "sweep" in defaults.value and "vars" in case.value:
        sweep, fixed = defaults.value["sweep"], fields.mapping(case.value["vars"], "`vars`")
        axes = {k: node for k, node in fields.mapping(sweep, "`sweep`").items() if k not in fixed}
        defaults = defaults.holding({**defaults.value, "sweep": sweep.holding(axes)})
    return _merge(defaults, case)


def _shape_free(defaults: Node) -> Node:
    """The defaults that hold whatever a case's tensors and vars are."""
    given: Fields = defaults.value
    kept = {key: given[key] for key in _SHAPE_FREE_KEYS if key in given}
    names = {**fields.mapping(given.get("vars"), ""), **fields.mapping(given.get("sweep"), "")}
    scope = Scope(names, {}, {}, {})
    for key in given.keys() & {"attrs", "tunables"}:
        entries = fields.mapping(given[key], key).items()
        kept[key] = given[key].holding(
            {name: node for name, node in entries if not scope.depends_on_names(node)}
        )
    return defaults.holding(kept)


def _spells_out_tensors(case: Fields) -> bool:
    inputs, outputs = (fields.mapping(case.get(group), f"`{group}`") for group in _TENSOR_GROUPS)
    return bool(inputs and outputs) and all(
        isinstance(tensor.value, dict) and keys <= tensor.value.keys()
        for tensors, keys in ((inputs, {"shape", "dtype"}), (outputs, {"dtype"}))
        for tensor in tensors.values()
    )

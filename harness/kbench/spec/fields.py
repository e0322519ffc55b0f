"""Reads nodes as the types that a case file's keys call for."""

import re
from collections.abc import Collection, Mapping

from kbench.spec.nodes import Invalid, Node, Problems, closest, hint, quote

Fields = Mapping[str, Node]

TRUTH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_RESERVED = ("outputs", "dtypes", "queue", "stream")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def mapping(node: Node | None, what: str) -> Fields:
    """Return a mapping's entries. An absent or null node is an empty mapping."""
    if node is None or node.value is None:
        return {}
    if not isinstance(node.value, dict):
        raise Invalid(node, f"{what} must be a mapping (`key: value`), not {quote(node.value)}")
    return node.value


def present(node: Node | None, what: str) -> dict[str, Node]:
    """A mapping without its null entries."""
    return {key: child for key, child in mapping(node, what).items() if child.value is not None}


def record(node: Node | None, what: str, keys: Collection[str], problems: Problems) -> Fields:
    """A mapping with fixed keys. A misspelt one is reported, then read as meant."""
    entries = mapping(node, what)
    found = {}
    for key, child in entries.items():
        if key not in keys:
            problems.add(child, f"unknown key {quote(key)} in {what}; {_key_hint(key, keys)}")
            meant = closest(key, keys)
            if meant is None or meant in entries:
                continue
            key = meant
        if child.value is not None:
            found[key] = child
    return found


def _key_hint(key: str, keys: Collection[str]) -> str:
    if ":" in key and key.partition(":")[0] in keys:
        return "put a space after the colon"
    return hint(key, keys, "its keys are")


def required(fields: Fields, key: str, owner: Node, what: str) -> Node:
    if key not in fields:
        raise Invalid(owner, f"{what} needs `{key}`")
    return fields[key]


def items(node: Node | None) -> list[Node]:
    """A list's items. A lone value is a list of one."""
    if node is None or node.value is None:
        return []
    return node.value if isinstance(node.value, list) else [node]


def text(node: Node, what: str) -> str:
    value = node.value if isinstance(node.value, str) else node.spelling
    if value is None or node.value is None or not value.strip():
        raise Invalid(node, f"{what} must be text, not {quote(node.value)}")
    return label(value.strip(), node, what)


def label(value: str, node: Node, what: str) -> str:
    if _CONTROL.search(value):
        raise Invalid(node, f"{what} {quote(value)} holds a control character; remove it")
    return value


def flag(node: Node | None, what: str, default: bool = False) -> bool:
    if node is None:
        return default
    if node.value in (0, 1):
        return bool(node.value)
    if isinstance(node.value, str) and node.value.strip().lower() in TRUTH_WORDS:
        return TRUTH_WORDS[node.value.strip().lower()]
    raise Invalid(node, f"`{what}` must be true or false, not {quote(node.value)}")


def check_parameter_name(name: str, node: Node, what: str) -> None:
    if not name.isidentifier():
        fix = "put a space after the colon" if ":" in name else "use letters, digits and `_`"
        raise Invalid(node, f"the {what} {quote(name)} cannot name a Python parameter; {fix}")
    if is_reserved(name):
        raise Invalid(node, f"the name {quote(name)} is reserved; rename this {what}")


def is_reserved(name: str) -> bool:
    return name in _RESERVED or name.startswith("kbench_")

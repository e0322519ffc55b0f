"""The functions that a case file or the command line names."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kbench.installation import SHIPPED_LANGUAGES, languages
from kbench.model.case import REFERENCE, Implementation
from kbench.spec import fields
from kbench.spec.fields import Fields
from kbench.spec.nodes import Invalid, Node, Problems, closest, hint, quote
from kbench.spec.scope import Scope

Space = Mapping[str, tuple[Any, ...]]

_KEYS = ("source", "language", "tunables", "tunableSpace")
_NO_NAMES = Scope({}, {}, {}, {})


def read_implementation(name: str, node: Node, problems: Problems) -> Implementation:
    """Read `FILE:FUNCTION[@LANGUAGE]`, or a mapping with that as its `source`."""
    what = "the reference" if name == REFERENCE else f"the candidate {quote(name)}"
    given: Fields = {"source": node}
    if isinstance(node.value, dict):
        given = fields.record(node, what, _KEYS, problems)
    language, tunables, space = None, {}, {}
    with problems:
        if "language" in given:
            language = _language(fields.text(given["language"], "`language`"), given["language"])
    with problems:
        tunables = read_tunables(given.get("tunables"))
    with problems:
        space = read_space(given.get("tunableSpace"))
    path, function, suffix = _source(fields.required(given, "source", node, what), _folder(node))
    if language and suffix and language != suffix:
        raise Invalid(node, f"{what} names two languages, {language} and {suffix}; remove one")
    language = language or suffix or "torch"
    if name == REFERENCE and language != "torch":
        raise Invalid(node, f"the reference must be a torch function, not {language}")
    return Implementation(name, path, function, language, tunables, space)


def read_check(node: Node) -> Implementation:
    path, function, language = _source(node, _folder(node))
    if language not in (None, "torch"):
        raise Invalid(node, f"a `check` must be a torch function, not {language}")
    return Implementation("check", path, function)


def read_tunables(node: Node | None, scope: Scope = _NO_NAMES) -> dict[str, Any]:
    tunables = {}
    for name, child in fields.mapping(node, "`tunables`").items():
        fields.check_parameter_name(name, child, "tunable")
        tunables[name] = scope.value(child)
    return tunables


def read_space(node: Node | None, scope: Scope = _NO_NAMES) -> dict[str, tuple[Any, ...]]:
    space = {}
    for name, child in fields.present(node, "`tunableSpace`").items():
        fields.check_parameter_name(name, child, "tunable")
        values = [scope.value(item) for item in fields.items(child)]
        if not values:
            raise Invalid(child, f"the tunable {quote(name)} needs at least one value to try")
        space[name] = tuple({repr(value): value for value in values}.values())
    return space


def with_file_tunables(
    own: Implementation, tunables: Mapping[str, Any], space: Space
) -> Implementation:
    """Add a file's settings, which the implementation's own override."""
    return replace(
        own, tunables={**tunables, **own.tunables}, tunable_space={**space, **own.tunable_space}
    )


def with_case_tunables(
    own: Implementation, tunables: Mapping[str, Any], space: Space
) -> Implementation:
    """Add a case's settings, which override the implementation's own."""
    if not tunables and not space:
        return own
    return replace(
        own, tunables={**own.tunables, **tunables}, tunable_space={**own.tunable_space, **space}
    )


def _language(word: str, node: Node) -> str:
    # The shipped names come first, since reading the entry points takes longer than a case file.
    if word.lower() in SHIPPED_LANGUAGES or word.lower() in languages():
        return word.lower()
    fix = hint(word, languages(), "the languages are")
    if word.lower() in ("cuda", "hip"):
        fix = "CUDA and HIP C++ run through `cupy`"
    raise Invalid(node, f"unknown language {quote(word)}; {fix}")


def _folder(node: Node) -> Path:
    """A path is relative to the file that has it, or else to where the command was given."""
    return Path(node.origin).resolve().parent if node.line else Path.cwd()


def _source(node: Node, folder: Path) -> tuple[Path, str, str | None]:
    text = fields.text(node, "a source")
    file, _, tail = text.rpartition(":")
    function, at, language = (part.strip() for part in tail.partition("@"))
    if not file or not function.isidentifier():
        raise Invalid(node, f"write {quote(text)} as FILE:FUNCTION, such as kernel.py:run")
    suffix = _language(language, node) if at else None
    return _find_file(file.removesuffix(":").strip(), node, folder), function, suffix


def _find_file(name: str, node: Node, folder: Path) -> Path:
    for spelling in (name, name.replace("\\", "/")):
        path = folder / os.path.expanduser(spelling)  # noqa: PTH111 (pathlib's raises on ~nobody)
        if os.path.isfile(path):  # noqa: PTH113 (pathlib's raises on an overlong name)
            if path.suffix != ".py":
                raise Invalid(node, f"{quote(name)} is not a .py file; name the Python launcher")
            return path.resolve()
    try:
        match = closest(path.name, [sibling.name for sibling in path.parent.glob("*.py")])
    except OSError:
        match = None
    fix = f"did you mean {quote(match)}?" if match else f"the path is relative to {folder}"
    raise Invalid(node, f"no such file: {quote(name)}; {fix}")

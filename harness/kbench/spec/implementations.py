"""The functions that a case file or the command line names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kbench.installation import SHIPPED_LANGUAGES, languages
from kbench.model.case import REFERENCE, Implementation
from kbench.spec import fields
from kbench.spec.fields import Fields
from kbench.spec.nodes import Invalid, Node, Problems, hint, quote
from kbench.spec.scope import Scope
from kbench.spec.sources import find_source

Space = Mapping[str, tuple[Any, ...]]

_KEYS = ("source", "language", "tunables", "tunableSpace", "setup", "clobbers")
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
    found, suffix = _source(name, fields.required(given, "source", node, what))
    if language and suffix and language != suffix:
        raise Invalid(node, f"{what} names two languages, {language} and {suffix}; remove one")
    language = language or suffix or "torch"
    if name == REFERENCE and language != "torch":
        raise Invalid(node, f"the reference must be a torch function, not {language}")
    if name == REFERENCE and "setup" in given:
        raise Invalid(given["setup"], "the reference defines the whole op, so it has no `setup`")
    clobbers = (
        fields.text(item, "a name under `clobbers`") for item in fields.items(given.get("clobbers"))
    )
    return replace(
        found,
        language=language,
        tunables=tunables,
        tunable_space=space,
        setup=read_function("setup", given["setup"], language) if "setup" in given else None,
        clobbers=tuple(dict.fromkeys(clobbers)),
    )


def read_function(key: str, node: Node, language: str = "torch") -> Implementation:
    """Read the function under `check`, `generate` or `setup`, whose language is not a choice."""
    found, suffix = _source(key, node)
    if suffix not in (None, language):
        raise Invalid(node, f"a `{key}` must be a {language} function, not {suffix}")
    return replace(found, language=language)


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


def _source(name: str, node: Node) -> tuple[Implementation, str | None]:
    """The function, and the language that follows it after `@`, if any does."""
    text = fields.text(node, "a source")
    file, _, tail = text.rpartition(":")
    function, at, language = (part.strip() for part in tail.partition("@"))
    if not file or not all(map(str.isidentifier, function.split("."))):
        forms = "FILE:FUNCTION, such as kernel.py:run, or as MODULE:NAME"
        raise Invalid(node, f"write {quote(text)} as {forms}")
    suffix = _language(language, node) if at else None
    path, module = find_source(file.removesuffix(":").strip(), node)
    return Implementation(name, path, function, module=module), suffix

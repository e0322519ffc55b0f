"""Reading a YAML 1.2 or JSON file into a tree of nodes, within fixed limits."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from kbench.collector import collector_paused
from kbench.spec.nodes import Invalid, Node, Problems, Scalar, quote, resolve
from kbench.spec.tree import TOO_DEEP, TreeBuilder

MAX_BYTES = 16 << 20


LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CORE = "tag:yaml.org,2002:"
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_JSON_TOKEN = re.compile(rf'{_STRING}|[][{{}}\n]|[^][{{}}\s,:"]+')
_JSON_COMMENT = re.compile(rf'({_STRING}|"[^\n]*)|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)')
_JSON_LAST_COMMA = re.compile(rf'({_STRING}|"[^\n]*)|,(?=\s*+[]}}])')


def read_data(path: str | Path, max_bytes: int = MAX_BYTES) -> Any:
    """A file's content as dicts, lists and scalars. Keys are text, and so are timestamps."""
    problems = Problems()
    with problems, collector_paused():  # The collector would keep walking the growing tree.
        data = read_tree(Path(path), problems, max_bytes).plain()
    problems.raise_any()
    return data


def read_tree(path: Path, problems: Problems, max_bytes: int = MAX_BYTES) -> Node:
    """Notes the problems that leave the rest readable, and raises `Invalid` for the others."""
    return read_document(path, problems, max_bytes)[0]


def read_document(path: Path, problems: Problems, max_bytes: int = MAX_BYTES) -> tuple[Node, bool]:
    """The tree, and whether it is from JSON. A file that is named as YAML counts as YAML."""
    text = read_text(path, max_bytes)
    builder = TreeBuilder(str(path), problems)
    as_json = _as_json(text, path)
    if as_json is None:
        feed_yaml(text, builder)
    else:
        feed_json(as_json, builder)
    roots = [root for root in builder.roots if root.value is not None]
    if len(roots) > 1:
        raise Invalid(roots[1], "a second document starts here; give each its own file")
    is_json = as_json is not None and path.suffix.lower() not in (".yaml", ".yml")
    return roots[0] if roots else builder.at(1), is_json


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    whole = Node(None, str(path))
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise Invalid(whole, f"cannot be read: {error.strerror}") from None
    if len(raw) > max_bytes:
        raise Invalid(whole, f"larger than the limit of {max_bytes / (1 << 20):g} MiB")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"the byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()} text"
        raise Invalid(Node(None, str(path), line), f"{message}; save the file as UTF-8") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _as_json(text: str, path: Path) -> str | None:
    """YAML parsers refuse some valid JSON, so whatever reads as JSON is read that way."""
    if not text.lstrip().startswith(("{", "[", "//", "/*")):
        return None
    try:
        return strict_json(text)
    except json.JSONDecodeError as error:
        if path.suffix.lower() != ".json":
            return None
        message = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        fix = "check the commas, brackets and double quotes up to here"
        raise Invalid(Node(None, str(path), error.lineno), f"{message}; {fix}") from None


_TAGGED: dict[str, type] = {"int": int, "float": float, "bool": bool, "null": type(None)}


def strict_json(text: str) -> str:
    """The text without comments and trailing commas, line for line. Raises JSONDecodeError."""
    try:
        _check_json(text)
    except json.JSONDecodeError:
        for extra in (_JSON_COMMENT, _JSON_LAST_COMMA):
            text = extra.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
        _check_json(text)
    return text


def json_comment_line(text: str) -> int | None:
    """The line of the first comment, in text that is JSON but for comments."""
    try:
        if strict_json(text) == text:
            return None
    except json.JSONDecodeError:
        return None
    starts = (match.start() for match in _JSON_COMMENT.finditer(text) if not match[1])
    return next((text.count("\n", 0, start) + 1 for start in starts), None)


def _check_json(text: str) -> None:
    try:
        json.loads(text, parse_int=len, strict=True)
    except RecursionError:
        return  # The builder reports the excessive nesting, with its line.


def feed_json(text: str, builder: TreeBuilder) -> None:
    """Walk text that `strict_json` has passed. The json module cannot give lines."""
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token[0] == '"':
            value = json.loads(token) if "\\" in token else token[1:-1]
            builder.scalar(value, value, line)
        elif token in "[{":
            builder.open(token == "{", line)
        elif token in "]}":
            builder.close()
        else:
            builder.scalar(float(token) if token[-1] in "Ny" else resolve(token), token, line)


def feed_yaml(text: str, builder: TreeBuilder) -> None:
    try:
        for event in yaml.parse(text, Loader=LOADER):
            _feed_event(event, builder)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, builder) from None
    except yaml.reader.ReaderError as error:
        char = chr(error.character) if isinstance(error.character, int) else error.character
        line = text.count("\n", 0, max(text.find(char), 0)) + 1
        raise Invalid(builder.at(line), f"remove the control character {quote(char)}") from None


def _feed_event(event: Any, builder: TreeBuilder) -> None:
    line = event.start_mark.line + 1
    if isinstance(event, yaml.ScalarEvent):
        builder.scalar(_scalar(event, builder), event.value, line, event.anchor)
    elif isinstance(event, yaml.CollectionStartEvent):
        if event.tag not in (None, "!", f"{_CORE}map", f"{_CORE}seq"):
            raise _bad_tag(event, builder)
        builder.open(isinstance(event, yaml.MappingStartEvent), line, event.anchor)
    elif isinstance(event, yaml.CollectionEndEvent):
        builder.close()
    elif isinstance(event, yaml.AliasEvent):
        builder.alias(str(event.anchor), line)


def _scalar(event: Any, builder: TreeBuilder) -> Scalar:
    text: str = event.value
    if event.tag is None:
        return text if event.style else resolve(text)
    if event.tag in ("!", f"{_CORE}str", f"{_CORE}merge"):
        return text
    value, wanted = resolve(text), _TAGGED.get(event.tag.removeprefix(_CORE))
    if wanted is float and type(value) is int:
        return float(value)
    if type(value) is not wanted:
        raise _bad_tag(event, builder)
    return value


def _bad_tag(event: Any, builder: TreeBuilder) -> Invalid:
    tag = quote(event.tag.replace(_CORE, "!!"))
    message = f"the tag {tag} is not allowed here; write a plain value, list or mapping"
    return Invalid(builder.at(event.start_mark.line + 1), message)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, builder: TreeBuilder) -> Invalid:
    lines = text.split("\n")
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, and meets its own limit first.
        return Invalid(builder.at(index + 1), TOO_DEEP)
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != index:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    fix = _likely_fix(lines[index])
    # A colon before an unusual space ends no key, and the parser notices only on the next line.
    for near in range(max(index - 1, 0), index + 1):
        if odd := re.search(r":([^\S \t])", lines[near]):
            fix = f"put a plain space after the colon on line {near + 1}, not {quote(odd[1])}"
    return Invalid(builder.at(index + 1), f"{message}; {fix}")


def _likely_fix(line: str) -> str:
    indent = line[: len(line) - len(line.lstrip())]
    if indent.strip(" "):
        return f"indent with plain spaces, not {quote(indent.strip(' ')[0])}"
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "resolve the merge conflict"
    if line.startswith("```"):
        return "remove the Markdown fence"
    return "check the indentation, brackets and quotes, and quote text that holds `: ` or `,`"

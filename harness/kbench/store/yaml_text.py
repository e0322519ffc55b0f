"""A JSON document as YAML.

`yaml.dump` first builds a node for every value, which takes most of the time of a large export.
Here the values go straight to its emitter, and the text is the same.
"""

import functools
import io
import re
from typing import Any

import yaml

_DUMPER: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
# Anything else is quoted, so that YAML 1.1 and 1.2 agree that it is text: 1e3, 0o17, n.
_PLAIN = re.compile(r"[A-Za-z][\w./: -]+", re.ASCII)
_TEXT = "tag:yaml.org,2002:str"
_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()


def yaml_text(document: Any) -> str:
    dumper = _DUMPER(text := io.StringIO(), width=1 << 20)
    emit = dumper.emit

    @functools.cache
    def word(value: str) -> yaml.ScalarEvent:
        reads_as_text = dumper.resolve(yaml.ScalarNode, value, (True, False)) == _TEXT
        style = None if _PLAIN.fullmatch(value) else '"'
        return yaml.ScalarEvent(None, _TEXT, (reads_as_text, True), value, style=style)

    def write(value: Any) -> None:
        if isinstance(value, str):
            emit(word(value))
        elif isinstance(value, dict):
            emit(_MAPPING[0])
            for key, item in value.items():
                emit(word(key))
                write(item)
            emit(_MAPPING[1])
        elif isinstance(value, list | tuple):
            emit(_SEQUENCE[0])
            for item in value:
                write(item)
            emit(_SEQUENCE[1])
        else:
            spelling = str(value) if type(value) is int else dumper.represent_data(value).value
            emit(yaml.ScalarEvent(None, None, (True, False), spelling))

    emit(yaml.StreamStartEvent())
    emit(yaml.DocumentStartEvent())
    write(document)
    emit(yaml.DocumentEndEvent())
    emit(yaml.StreamEndEvent())
    return text.getvalue()

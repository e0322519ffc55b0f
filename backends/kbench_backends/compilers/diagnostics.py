"""Finds the warnings in a compiler's log, and the kernels that each is about."""

import re
from collections.abc import Iterator, Mapping

from kbench.text import at_most, visible_lines

_MOST_WARNINGS = 20  # They are stored with every row, and one header can give hundreds.

# ptxas reports lost performance as `info`, with a code. Its plain `info` lines are statistics.
_PTXAS = re.compile(
    r"ptxas\S* (?:.*?, line \d+; )?(?:warning *: |info *: (?=\(C\d+\)|Potential Perf))(?P<text>.+)"
)
_PLACE = r"(?P<file>\S.*?)(?:\(|:|\", line )(?P<line>\d+)(?:\)|:\d+)?"
_FORMS = (
    re.compile(rf"warning: (?:{_PLACE}: |<unknown>:0:0: )?(?P<text>.+)", re.IGNORECASE),
    re.compile(rf"{_PLACE}: warning(?: (?P<code>#[\w-]+))?: (?P<text>.+)"),
    re.compile(r"[\w+.-]+(?: ?:)? (?:Command-line )?[Ww]arning(?: #[\w-]+)? ?: (?P<text>.+)"),
)
# A front end says which use of a template it was compiling on the lines after the warning.
_INSTANTIATION = re.compile(
    r"""\s+(?:detected during )?instantiation of (?:\w+ )?"(.+?)"(?: at line .*)?$"""
    r"|\S.*: note: in instantiation of .*?'(.+)' requested here"
)
_QUOTED_SOURCE = re.compile(r"^.*\n[ \t|~]*\^[ \t~]*$", re.MULTILINE)  # A caret is under it.
# OpenCL drivers save the source under a name that is new in each build.
_TEMPORARY_SOURCE = re.compile(r"(?:/[^\s:'\"=]+)*/?\b(?:tempfile[_-]\w+|OCL\w+)\.cl\b")
_FOLDERS = re.compile(r"(?<![\w.])/(?:[^\s/:'\"]+/)+(?=[^\s/:]+:\d)")


def warnings(log: str, symbol: str, kernels: Mapping[str, str] | None = None) -> tuple[str, ...]:
    """One kernel's warnings: those that name it, then those that name no kernel of its module.

    `kernels` maps each symbol in the module to its name in the source.
    """
    own, common = [], []
    for text in dict.fromkeys(_warnings(log)):
        named = [other for other, name in (kernels or {}).items() if _names(text, other, name)]
        if symbol in named:
            own.append(text)
        elif not named:
            common.append(text)
    return tuple(at_most([*own, *common], _MOST_WARNINGS))


def _warnings(log: str) -> Iterator[str]:
    text, use = None, ""
    log = _FOLDERS.sub("", _TEMPORARY_SOURCE.sub("kernel.cl", _QUOTED_SOURCE.sub("", log)))
    for line in visible_lines(log):
        if found := _warning(line):
            yield from [text + use] if text else ()
            text, use = found, ""
        elif instance := _INSTANTIATION.match(line):
            use = f" (instantiating {instance[1] or instance[2]})"  # The last is the outermost.
    yield from [text + use] if text else ()


def _warning(line: str) -> str | None:
    if match := _PTXAS.match(line):
        return f"ptxas: {match['text']}"
    match = next(filter(None, (form.match(line) for form in _FORMS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    text = f"{parts['text']} [{parts['code']}]" if parts.get("code") else parts["text"]
    if not parts.get("file") or parts["line"] == "0":
        return text
    file = parts["file"].strip('"').rpartition("/")[2]
    return f"{file}:{parts['line']}: {text}"


def _names(text: str, symbol: str, name: str) -> bool:
    """Whether a warning is about this kernel. A bare word is not enough: one may be called `a`."""
    template = re.escape(name.partition("<")[0].strip("& "))
    symbol = re.escape(symbol)
    patterns = (
        rf"\b(?:function|entry|kernel|in) '{symbol}'",
        rf"\b(?:for entry|in function|for function|of function) {symbol}(?![\w$])",
        rf"\(instantiating (?:void )?{template}<",
    )
    return any(re.search(pattern, text) for pattern in patterns)

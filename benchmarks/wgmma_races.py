"""Finds instructions in an sm_90 listing that touch a register which a wgmma is still using.

A wgmma runs on after it is issued. Until a wait covers it, nothing but another wgmma may touch its
accumulator, or its left operand if that is in registers. Before CUDA 13.3, ptxas can break this
rule without a warning (triton-lang/triton#9433), and only a GPU would show the wrong answers.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE = re.compile(r"^(\.L\w+):|^\s*/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", re.MULTILINE)
_WGMMA = re.compile(r"[HIQB]GMMA\.64x(\d+)x\d+\.(\w+)\S* R(\d+|Z), (?:R(\d+))?")
_WAIT = re.compile(r"WARPGROUP\.DEPBAR\.LE gsb0, (\w+)")
_JUMP = re.compile(r"\bBRA\b.*`\((\.L\w+)\)")
_ALWAYS_LEAVES = re.compile(r"EXIT|RET|BRA `")
_OPERAND_REGISTERS = 4
_MAX_GROUPS = 8  # Older groups are merged, so that a loop with no wait has finitely many states.


class _InFlight(NamedTuple):
    """The registers of the wgmmas that no wait has covered."""

    committed: tuple[frozenset[int], ...] = ()  # by group, the oldest first
    uncommitted: frozenset[int] = frozenset()

    def after(self, instruction: str) -> "_InFlight":
        if wgmma := _WGMMA.search(instruction):
            group = self.uncommitted.union(_registers_of(wgmma))
            if "gsb0" not in instruction:
                return _InFlight(self.committed, group)
            groups = (*self.committed, group)
            if len(groups) > _MAX_GROUPS:
                groups = (groups[0] | groups[1], *groups[2:])
            return _InFlight(groups)
        if wait := _WAIT.match(instruction):
            left = int(wait[1], 16)
            return _InFlight(self.committed[-left:] if left else (), self.uncommitted)
        return self

    def is_touched_by(self, instruction: str) -> bool:
        # Wide operands are aligned, so one that overlaps a wgmma's registers starts among them.
        named = {int(number) for number in re.findall(r"\bR(\d+)", instruction)}
        busy = (*self.committed, self.uncommitted)
        return not _WGMMA.search(instruction) and any(named & group for group in busy)


def races(listing: str) -> list[str]:
    """The offending instructions, on any path through nvdisasm's listing of one kernel."""
    code: list[str] = []
    labels: dict[str, int] = {}
    for label, instruction in _LINE.findall(listing):
        if label:
            labels[label] = len(code)
        else:
            code.append(instruction)

    found, seen, pending = set(), set(), [(0, _InFlight())]
    while pending:
        at, state = step = pending.pop()
        if at >= len(code) or step in seen:
            continue
        seen.add(step)
        if state.is_touched_by(code[at]):
            found.add(at)
        state = state.after(code[at])
        if jump := _JUMP.search(code[at]):
            pending.append((labels[jump[1]], state))
        if not _ALWAYS_LEAVES.match(code[at]):
            pending.append((at + 1, state))
    return [code[at] for at in sorted(found)]


def _registers_of(wgmma: re.Match[str]) -> Iterator[int]:
    columns, dtype, accumulator, operand = wgmma.groups()
    if accumulator != "Z":  # A wgmma into RZ only commits a group.
        count = int(columns) // (4 if dtype == "F16" else 2)
        yield from range(int(accumulator), int(accumulator) + count)
    if operand:
        yield from range(int(operand), int(operand) + _OPERAND_REGISTERS)

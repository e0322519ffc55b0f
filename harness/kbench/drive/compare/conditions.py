"""What must stay as it is for an interrupted comparison to be resumed."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from kbench.drive.compare.pairings import Pairing
from kbench.drive.compare.trees import file_digests
from kbench.model.comparison import Checkout
from kbench.model.options import Options
from kbench.model.protocols import EVENTS
from kbench.store.codec import encode
from kbench.store.git import WORKING_TREE
from kbench.store.unfinished import OUTPUT, Conditions

# These decide no row's result, or count only through the rows and the device that they choose.
_FREE = ("cases", "selection", "backend", "device", "timeout", "out", "resume", "command")
_LOGS = (".log", "nohup.out")


def of_request(base: Checkout, head: Checkout, options: Options, threshold: float) -> Conditions:
    """Ask before the build, whose products may differ from one time to the next."""
    assert options.out
    flags = {
        f"--{f.name}": getattr(options, f.name) for f in fields(options) if f.name not in _FREE
    }
    if options.timer == EVENTS:  # A comparison may have begun before there was a choice.
        del flags["--timer"]
    live = next((side for side in (base, head) if side.revision.label == WORKING_TREE), None)
    return {
        "commits": {"BASE": _commit(base), "HEAD": _commit(head)},
        "options": encode(flags | {"--threshold": threshold}),
        "working tree": _working_tree(live, options.out) if live else {},
    }


def of_plan(pairings: Sequence[Pairing]) -> Conditions:
    """The two stored runs check the rest: each case's work, and the machine."""
    return {"cases": {" ".join(row.key): True for row in pairings}}


def _commit(side: Checkout) -> str:
    commit = (side.revision.commit or "no commit")[:12]
    return f"the working tree on {commit}" if side.revision.label == WORKING_TREE else commit


def _working_tree(side: Checkout, out: Path) -> dict[str, str]:
    out, streams = out.resolve(), []
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            streams.append(os.fstat(descriptor))

    def is_output(path: Path) -> bool:
        if path.name.endswith(_LOGS) or (path.is_relative_to(out) and out != side.original):
            return True
        with contextlib.suppress(OSError):
            return any(os.path.samestat(path.stat(), stream) for stream in streams)
        return False

    digests = file_digests(side.root).items()
    return {name: OUTPUT if is_output(side.original / name) else each for name, each in digests}

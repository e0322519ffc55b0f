"""Copying a night's shards into the results folder, so that a kill leaves no half of them."""

import shutil
from pathlib import Path

from kbench.drive.nightly.night import Night, unused
from kbench.folders import COMPARISON, INDEX

# The copy goes through these folders of `Night.local` in turn, each time by one rename.
_COPYING, _RETIRING, _PLACING = "copying", "retiring", "placing"
_COPIED = ("runs", "comparisons")


def keep_shards(night: Night, shards: int) -> None:
    """The caller holds the results' lock and the shards'."""
    _finish_moving(night)
    shutil.rmtree(night.local / _COPYING, ignore_errors=True)
    copy = night.local / _COPYING / night.name
    copy.mkdir(parents=True)
    for folder in map(night.shard, range(1, shards + 1)):
        if (folder / "run" / INDEX).is_file():
            shutil.copytree(folder / "run", copy / "runs" / folder.name)
        for verdicts in folder.glob(f"*/{COMPARISON}"):
            name = verdicts.parent.name
            if "." not in name:  # The others were set aside.
                kept = folder.name if name == "comparison" else f"{folder.name}-{name}"
                (target := copy / "comparisons" / kept).mkdir(parents=True)
                shutil.copy(verdicts, target)
    copy.parent.rename(night.local / _RETIRING)
    _finish_moving(night)


def _finish_moving(night: Night) -> None:
    """Move a whole copy into place, whether it is tonight's or that of a night that was killed."""
    retiring, placing = night.local / _RETIRING, night.local / _PLACING
    for copy in retiring.glob("*"):
        owner = Night(night.backend, copy.name, night.results, night.work)
        for kind in ("summaries", *_COPIED):
            if (earlier := owner.kept(kind)).exists():
                _move(earlier, unused(night.local / "replaced" / kind / earlier.name))
    if retiring.exists():
        retiring.rename(placing)
    for part in list(placing.glob("*/*")):
        _move(part, night.results / part.name / night.backend / part.parent.name)
    shutil.rmtree(placing, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)

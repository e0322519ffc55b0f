"""An oracle on disk, by which one revision's reference judges another revision's kernels."""

from pathlib import Path
from typing import Literal, get_args

import torch

from kbench import heartbeat
from kbench.engine.check.answer import Answer
from kbench.engine.check.oracle import Oracle, Redraw
from kbench.engine.check.own_check import OwnCheck
from kbench.errors import MachineError


class StoredOracle:
    """Reads the answers that `write` stored, so that no process has to load both revisions."""

    def __init__(self, folder: Path, device: str, check: OwnCheck | None = None) -> None:
        self.check = check
        self._folder = folder
        self._device = device
        self.seeded = self._read("seeded")

    def redraw(self, kind: Redraw) -> Answer | None:
        return self._read(kind) if (self._folder / kind).exists() else None

    def _read(self, name: str) -> Answer:
        heartbeat.beat("reading the oracle")
        answer: Answer = torch.load(self._folder / name, self._device, weights_only=False)
        return answer

    @staticmethod
    def write(oracle: Oracle, folder: Path) -> None:
        names: tuple[Literal["seeded"] | Redraw, ...] = ("seeded", *get_args(Redraw))
        for name in names:
            if answer := oracle.seeded if name == "seeded" else oracle.redraw(name):
                heartbeat.beat("writing the oracle")
                try:
                    torch.save(answer, folder / name)
                except (OSError, RuntimeError) as error:
                    raise MachineError(
                        f"cannot write the oracle to {folder} ({error}); "
                        "set TMPDIR to a folder with more room"
                    ) from None

"""Running the real command, and the other timers, against one deadline."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import kbench
from benchmarks.commands import ROOT
from benchmarks.gpu.plan import Experiment
from kbench.model.rows import Run

_GRACE_S = 10


class Runner:
    """Everything lands in `folder`: a stored run and a log for each step."""

    def __init__(self, backend: str, folder: Path, seconds: float) -> None:
        self.folder = folder
        self.out_of_time = False
        self._backend = backend
        self._deadline = time.monotonic() + seconds

    def run(self, experiment: Experiment, name: str | None = None) -> Run | None:
        """The rows that were finished. None if the run never began."""
        name = name or experiment.name
        words = ["kbench", "run", experiment.file, "--backend", self._backend]
        words += [word for case in experiment.cases for word in ("--case", case)]
        words += [word for each in experiment.candidates for word in ("--impl", each)]
        self._execute(name, [*words, "--timer", experiment.timer, "--out", str(self.folder / name)])
        try:
            return kbench.load(self.folder / name)
        except kbench.InputError:
            return None

    def peers(self, kernel: str, points: Sequence[str]) -> dict[str, dict[str, float]]:
        """By timer, its reading at each point and around no work (`empty`)."""
        file = self.folder / "peers.json"
        self._execute("peers", ["benchmarks.gpu.peers", kernel, str(file), *points])
        return json.loads(file.read_text()) if file.exists() else {}

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def _execute(self, name: str, words: Sequence[str]) -> None:
        left_s = self._deadline - time.monotonic()
        if left_s <= 0:
            self.out_of_time = True
            return
        print(f"{name} ({left_s:.0f} s left)", file=sys.stderr, flush=True)
        with self.log(name).open("w") as log:
            command = [sys.executable, "-m", *words]
            process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)
        try:
            process.wait(left_s)
        except subprocess.TimeoutExpired:
            self.out_of_time = True
            process.terminate()  # kbench keeps the rows that it has
            try:
                process.wait(_GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

"""Each result as it comes in: its row, its line of progress, and the two stored runs."""

import contextlib
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from kbench.analysis.verdicts import changes_between, from_statuses
from kbench.drive.compare.pairings import Pairing
from kbench.drive.machine import Machine
from kbench.drive.pairs import Testbed
from kbench.drive.progress import Progress
from kbench.drive.rounds import PairedResult
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.comparison import Checkout, ComparedRow
from kbench.model.options import Options
from kbench.model.outcome import Outcome, is_failure
from kbench.model.rows import Row, Source
from kbench.store.folder import holds_run
from kbench.store.git import Repository
from kbench.store.unfinished import Unfinished
from kbench.store.writer import RunWriter


class ComparisonWriter(contextlib.ExitStack):
    """Collects a comparison's rows. Leaving its `with` block keeps those stored so far."""

    def __init__(
        self,
        testbed: Testbed,
        checkouts: tuple[Checkout, Checkout],
        pairings: Sequence[Pairing],
        progress: Progress,
    ) -> None:
        super().__init__()
        self._testbed = testbed
        self._checkouts = checkouts
        self._pairings = pairings
        self._progress = progress
        self._writers: list[RunWriter] = []
        self._rows: list[ComparedRow] = []
        self._left = Counter(pairing.key[:2] for pairing in pairings)
        self._unfinished: Unfinished | None = None

    def remaining(self) -> list[Pairing]:
        done = {row.key for row in self._rows}
        return [pairing for pairing in self._pairings if pairing.key not in done]

    def store_in(self, unfinished: Unfinished, options: Options) -> None:
        """Keep each row from now on, after those that the folder has already."""
        out = unfinished.folder
        machine, cores = self._testbed.machine, self._testbed.cores
        device = machine.environment.device
        if cores:  # These times must never be taken for those of the whole processor.
            device = replace(device, settings={**device.settings, "threads": str(cores)})
        original = Repository(self._checkouts[0].original).work_tree()
        for name, checkout in zip(("base", "head"), self._checkouts, strict=True):
            own = [(row.case, code) for row in self._pairings if (code := getattr(row, name))]
            commit, dirty = checkout.revision.commit, checkout.revision.dirty
            writer = RunWriter(
                out / name,
                command=options.command,
                environment=replace(machine.environment, device=device),
                method=replace(machine.method, samples=None),  # The rounds decide how many.
                cases=_own_cases(own),
                ceilings=None if cores else machine.ceilings,
                shard=options.shard,
                work_tree=replace(original, root=checkout.root, commit=commit, dirty=dirty),
                resume=options.resume and holds_run(out / name),
                rebuilt=True,
            )
            self._writers.append(self.enter_context(writer))
        self._unfinished, self._rows = unfinished, list(unfinished.so_far.results)
        self._left = Counter(pairing.key[:2] for pairing in self.remaining())

    def advice(self) -> str:
        """What to tell a user whose comparison was cut short."""
        if self._unfinished is None:
            return "no rows were kept; with --out DIR they are, and --resume finishes the rest"
        folder = shlex.quote(str(self._unfinished.folder))
        return (
            f"{len(self._rows)} of {len(self._pairings)} rows are kept in {folder}; "
            "to finish, repeat the command with --resume"
        )

    def is_finished(self, case: Case) -> bool:
        return not self._left[case.op, case.name]

    def add(self, pairing: Pairing, result: PairedResult, machine: Machine) -> None:
        labelled = (outcome and machine.labelled(outcome) for outcome in result.outcomes)
        base, head = map(_tidied, labelled, self._checkouts)
        sides = ((pairing.base, base), (pairing.head, head))
        for writer, (code, outcome) in zip(self._writers, sides, strict=False):
            if code and outcome:
                writer.add(pairing.case, code, outcome)
        row = self._row(pairing, replace(result, outcomes=(base, head)))
        if self._unfinished:
            self._unfinished.add(row)
        self._rows.append(row)
        self._left[row.op, row.case] -= 1
        if head and is_failure(head.status):
            self._progress.printed(
                row.implementation, self._checkouts[1].tidy(head.log), whole=True
            )
        self._progress.finished(f"{row.case} {row.implementation}", row.verdict)

    def finish(self) -> list[ComparedRow]:
        for writer in self._writers:
            writer.finish()
        return self._rows

    def _row(self, pairing: Pairing, result: PairedResult) -> ComparedRow:
        sides = (pairing.base, pairing.head), result.outcomes, self._checkouts
        base, head = map(partial(self._side, pairing.case), *sides)
        found = (result.verdict, result.reason) if result.verdict else from_statuses(base, head)
        assert found
        verdict, reason = found
        if verdict == "added" and pairing.base_problem:
            verdict, reason = "incomparable", f"at the base, {pairing.base_problem}"
        loaded = all(outcome and outcome.tunables is not None for outcome in result.outcomes)
        return ComparedRow(
            pairing.case.name,
            pairing.name,
            pairing.case.op,
            verdict,
            speedup=result.estimate.speedup if result.estimate else None,
            interval=result.estimate.interval if result.estimate else None,
            reason=reason and self._checkouts[1].tidy(reason),
            rounds=result.rounds,
            changes=changes_between(base, head) if base and head and loaded else (),
            base=base,
            head=head,
            device_index=next((side.device_index for side in (head, base) if side), None),
        )

    def _side(
        self, case: Case, code: Implementation | None, outcome: Outcome | None, checkout: Checkout
    ) -> Row | None:
        if outcome is None or code is None:
            return None
        return replace(
            Row.of(case, code, outcome, self._testbed.machine.method.statistic),
            tunables=outcome.tunables or {},
            sources=tuple(Source(checkout.name_of(s.path), s.digest) for s in outcome.sources),
        )


def _tidied(outcome: Outcome | None, checkout: Checkout) -> Outcome | None:
    if outcome is None or outcome.reason is None:
        return outcome
    return replace(outcome, reason=checkout.tidy(outcome.reason))


def _own_cases(rows: Sequence[tuple[Case, Implementation]]) -> list[Case]:
    cases: dict[tuple[str, str], Case] = {}
    for case, implementation in rows:
        own = cases.get((case.op, case.name)) or replace(case, candidates=())
        if implementation.name == REFERENCE:
            own = replace(own, reference=implementation)
        else:
            own = replace(own, candidates=(*own.candidates, implementation))
        cases[case.op, case.name] = own
    return list(cases.values())

"""`compare --changed`: finding the rows that need no measuring."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kbench.drive.compare.differences import Differences
from kbench.drive.compare.pairings import Pairing, cases_of, rows_of
from kbench.drive.devices import Devices
from kbench.drive.machine import Machine
from kbench.drive.process import RestartingWorker
from kbench.model.case import Case
from kbench.model.comparison import Checkout, Footprint
from kbench.model.outcome import Failure, is_failure

# Each changed row costs a fresh worker. After this many in a row, the rest count as changed.
_CHANGED_IN_A_ROW = 4


def find_unchanged(
    devices: Devices,
    pairings: Sequence[Pairing],
    checkouts: tuple[Checkout, Checkout],
    differences: Differences,
) -> list[Pairing]:
    found: set[tuple[str, str, str]] = set()

    def work(machine: Machine, shares: Iterator[list[Case]]) -> None:
        search = UnchangedRows(machine, checkouts, differences)
        for share in shares:
            found.update([row.key for row in search.among(rows_of(share, pairings))])

    devices.share_out(cases_of(pairings), work, is_done=lambda case: False)
    return [row for row in pairings if row.key in found]


@dataclass(frozen=True)
class UnchangedRows:
    machine: Machine
    checkouts: tuple[Checkout, Checkout]
    differences: Differences

    def among(self, pairings: Sequence[Pairing]) -> list[Pairing]:
        """The rows that use nothing that differs. A row in doubt is not one of them."""
        rows = [row for row in pairings if self._looks_unchanged(row)]
        if not self.differences.names:
            return rows
        rows = list(self._untouched(rows, side=1))
        # BASE does just what HEAD did, unless it finds a file that HEAD no longer has.
        return list(self._untouched(rows, side=0)) if self.differences.any_removed else rows

    def _looks_unchanged(self, row: Pairing) -> bool:
        paths = [path for each in (row.head, *row.case.definers) if each for path in each.paths]
        paths += [spec.fill.file.path for spec in row.case.inputs if spec.fill.file]
        files = set(map(self.checkouts[1].name_of, paths))
        alike = row.same_case and self.differences.called_alike(row)
        return alike and files.isdisjoint(self.differences.names)

    def _untouched(self, rows: Sequence[Pairing], side: int) -> Iterator[Pairing]:
        lists = defaultdict(list)
        for row in rows:
            lists[row.case.file, row.name].append(row)
        for own in lists.values():
            with self._worker(side) as worker:
                changed = 0
                for row in own:
                    if self._is_untouched(worker, row, side):
                        changed = 0
                        yield row
                    elif (changed := changed + 1) == _CHANGED_IN_A_ROW:
                        break
                    else:
                        worker.close()  # What it has loaded would count against the next row.

    def _worker(self, side: int) -> RestartingWorker:
        return RestartingWorker(
            self.machine.spawner,
            "kbench.worker.footprint:FootprintSession",
            replace(self.machine.setup, mode="check", checkout=self.checkouts[side]),
            timeout_s=self.machine.timeout_s,
            opening="open the device",
        )

    def _is_untouched(self, worker: RestartingWorker, row: Pairing, side: int) -> bool:
        assert row.head
        case, checkout, head = row.case, self.checkouts[side], self.checkouts[1]
        # These files are alike on both sides, and a worker must stay within its own copy.
        code, reference, check, generate = (
            each and each.moved(lambda path: checkout.root / head.name_of(path))
            for each in (row.head, case.reference, case.check, case.generate)
        )
        assert reference
        try:
            footprint: Footprint = worker.call(
                "footprint",
                replace(case, reference=reference, check=check, generate=generate),
                code,
            )
        except Failure:
            return False
        if is_failure(footprint.status) or self.differences.reached_by(footprint, checkout):
            return False
        return footprint.status != "skipped" or not self.differences.named_by(row.head.path)

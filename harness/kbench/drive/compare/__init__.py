"""`kbench compare`, of two git revisions or of two stored runs."""

from pathlib import Path

from kbench.analysis.stored import RUNS_THRESHOLD_PERCENT, compare_runs
from kbench.drive.compare.revisions import compare_revisions
from kbench.drive.progress import Progress
from kbench.errors import InputError
from kbench.model.comparison import Comparison
from kbench.model.options import Options
from kbench.store.archive import FolderArchive
from kbench.store.comparisons import check_free, save_comparison
from kbench.store.reader import load


def compare_sides(
    labels: tuple[str, str], options: Options, progress: Progress, *, runs: bool
) -> Comparison:
    if options.out and not options.resume:
        check_free(options.out)
    comparison = _of_runs(labels, options) if runs else compare_revisions(labels, options, progress)
    if options.out:
        save_comparison(comparison, options.out)
    return comparison


def _of_runs(labels: tuple[str, str], options: Options) -> Comparison:
    if options != Options(threshold=options.threshold, out=options.out):
        raise InputError(
            "--runs compares two stored runs whole and measures nothing, so it takes no CASES, "
            "and no options but --threshold, --format, --json and --out"
        )
    threshold = options.threshold_or(RUNS_THRESHOLD_PERCENT)
    base, head = map(Path, labels)
    return compare_runs(load(base), load(head), (base, head), threshold, FolderArchive())

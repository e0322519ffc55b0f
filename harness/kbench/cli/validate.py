"""`kbench validate`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from kbench.cli.options import options_of, selection_options
from kbench.errors import InputError
from kbench.model.options import Selection
from kbench.spec.lint import validate_cases
from kbench.spec.load import formula_warnings
from kbench.store.validation.findings import Findings
from kbench.store.validation.targets import LARGEST_BUNDLE_BYTES, sort_targets
from kbench.text import count, printable


@click.command("validate")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@selection_options
def command(paths: tuple[str, ...], **given: Any) -> None:
    """Check case files, kernelindex manifests, records and bundles, or stored runs.

    A folder is searched for all of these. No kernel is imported. Exits 2 if any is invalid.
    """
    targets, selection = sort_targets(paths), options_of(given).selection
    checks: list[Callable[[Findings], str]] = [
        *([partial(_cases, targets.cases, selection)] if targets.cases else []),
        *(partial(_document, path) for path in targets.documents),
        *(partial(_stored, folder) for folder in targets.runs),
    ]
    errors = [error for check in checks if (error := _report(check))]
    if errors:
        raise InputError("\n".join(errors))


def _report(check: Callable[[Findings], str]) -> str | None:
    findings = Findings()
    try:
        summary = check(findings)
        findings.raise_any()
    except InputError as error:
        return str(error)
    except OSError as error:
        return printable(f"cannot read {error.filename}: {error.strerror}")
    for warning in findings.warnings:
        click.echo(f"warning: {warning}", err=True)
    click.echo(printable(summary))
    return None


def _cases(paths: list[str], selection: Selection, findings: Findings) -> str:
    cases = validate_cases(paths, selection)
    findings.warnings += formula_warnings(cases)
    return f"{', '.join(paths)}: {count(len(cases), 'valid case')}"


def _document(path: Path, findings: Findings) -> str:
    from kbench.spec.document import read_data
    from kbench.store.validation.documents import check_document

    kind = check_document(read_data(path, LARGEST_BUNDLE_BYTES), path, findings)
    return f"{path}: a valid {kind}"


def _stored(folder: Path, findings: Findings) -> str:
    from kbench.store.validation.stored import check_stored

    run = check_stored(folder, findings)
    if not run.complete:
        findings.warning(folder, "the run is unfinished")
    return f"{folder}: a valid stored run of {count(len(run.results), 'row')}"

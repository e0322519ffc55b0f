"""`kbench nightly`."""

import contextlib
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from kbench.cli import compare, history
from kbench.cli.options import machine_options, options_of, selection_options
from kbench.drive.nightly.measure import Request, measure
from kbench.drive.nightly.night import Night, Status
from kbench.drive.nightly.record import Judging, record, verdict_text
from kbench.errors import InputError
from kbench.folders import RUNS_FOLDER
from kbench.installation import BACKENDS, entry_points
from kbench.model.options import Options, Selection
from kbench.report.markdown import markdown
from kbench.spec.discovery import find_case_files
from kbench.spec.load import load_cases
from kbench.spec.nodes import Problems
from kbench.store.git import Repository
from kbench.text import visible

_FOLDER = click.Path(path_type=Path, file_okay=False)
_FILTERS = ("case", "impl")
# Both `run` and `compare` take these.
_SHARED = click.command()(selection_options(machine_options(lambda: None))).params


@click.command("nightly")
@click.argument("cases", nargs=-1)
@selection_options
@machine_options
@click.option("--budget", type=float, metavar="SECONDS", help="Sampling time for each row's run.")
@click.option("--base", metavar="REVISION", help="Compare with this, not the last night's commit.")
@click.option("--build", metavar="COMMAND", help="A shell command for each compared checkout.")
@click.option(
    "--threshold", type=float, metavar="PERCENT", help="The least change that counts. Default: 3."
)
@click.option(
    "--history-threshold",
    type=float,
    metavar="PERCENT",
    help="The least drift that counts. Default: 10.",
)
@click.option(
    "--history-baseline", metavar="RUN", help="Accept the times of this night, or of its commit."
)
@click.option("--compare-options", default="", metavar="TEXT", help="More flags for `compare`.")
@click.option("--history-options", default="", metavar="TEXT", help="More flags for `history`.")
@click.option("--night", metavar="NAME", help="Names must sort by time. Default: the time in UTC.")
@click.option(
    "--results",
    type=_FOLDER,
    default=f"{RUNS_FOLDER}/nightly",
    metavar="DIR",
    help=f"What is kept. Default: {RUNS_FOLDER}/nightly.",
)
@click.option(
    "--work",
    type=_FOLDER,
    default=f"{RUNS_FOLDER}/nightly-work",
    metavar="DIR",
    help=f"Each shard's output. Default: {RUNS_FOLDER}/nightly-work.",
)
@click.option("--shards", type=click.IntRange(1), metavar="N", help="Split the night. Default: 1.")
@click.option("--shard", metavar="I/N", help="Only measure this shard; --record ends the night.")
@click.option("--record", is_flag=True, help="Only record the shards that --shard measured.")
@click.option("--json", is_flag=True, hidden=True)  # Make's OPTIONS may hold it, for the log.
def command(**given: Any) -> None:
    """Run one night: time CASES, compare with the last night's commit, and keep the history.

    CASES is as for `kbench run`. Exits 1 when a kernel is wrong or stands regressed, and 3 when
    the night could not be judged. The same --night finishes a night that was interrupted.
    """
    options, night, judging = options_of(given), _night(given), _judging(given)
    if options.shard and (given["shards"] or given["record"]):
        raise click.UsageError("--shard I/N goes with neither --shards nor --record")
    if (options.shard or given["record"]) and not given["night"]:
        raise click.UsageError("--shard and --record need --night, which ties a night together")
    request = None if given["record"] else _request(given, options)
    if request and judging.baseline and not options.shard:
        _check_baseline(night, judging.baseline, request.repository)
    measured = night.shard_count() if given["record"] else None
    shards = given["shards"] or measured or 1
    if measured and shards != measured:
        raise InputError(f"night {night.name} was measured with --shards {measured}, not {shards}")
    night.hide_from_git()
    with _advice_when_cut_short(night):
        if request and options.shard:
            status = _measure(night, request, options.shard)
        else:
            with night.results_lock():
                if request:
                    for index in range(1, shards + 1):
                        _measure(night, request, (index, shards))
                status = record(night, shards, judging)
            click.echo(verdict_text(night, status, visible))
            click.echo(f"\nThe whole summary is in {night.kept('summaries')}")
    sys.exit(status.exit_code if status.problems else 0)


for _parameter in command.params:
    if isinstance(_parameter, click.Option) and _parameter.name == "backend":
        _parameter.help = "cuda, rocm, opencl or cpu. Required, so that a lost GPU fails the night."


def _measure(night: Night, request: Request, shard: tuple[int, int]) -> Status:
    status = measure(night, request, shard)
    for line in status.notes + status.problems:
        click.echo(visible(line), err=True)
    return status


@contextlib.contextmanager
def _advice_when_cut_short(night: Night) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        with contextlib.suppress(OSError):  # After a hangup there is no terminal to tell.
            click.echo(f"the rows so far are kept; to finish, add: --night {night.name}", err=True)
        raise


def _night(given: Mapping[str, Any]) -> Night:
    if not given["backend"]:
        raise click.UsageError("name a backend, as in --backend cuda; a night has no default")
    name = given["night"] or f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}"
    for flag, value in (("--backend", given["backend"]), ("--night", name)):
        if not re.fullmatch(r"\w[\w.-]{0,199}", value):
            raise InputError(f"{flag} {value!r} is not made of letters, digits, dots and dashes")
    return Night(given["backend"], name, given["results"], given["work"])


def _judging(given: Mapping[str, Any]) -> Judging:
    flags = _flags("--threshold", given["history_threshold"])
    flags += _flags("--baseline", given["history_baseline"])
    flags += _split("--history-options", given["history_options"])
    parsed = _parse(history.command, ["DIR", *flags], "--history-options")
    return Judging(flags, parsed["baseline"], markdown)


def _request(given: Mapping[str, Any], options: Options) -> Request:
    """Find every mistake in the command now, so that none is recorded as a red night."""
    try:
        repository = Repository.around(Path.cwd())
    except InputError:
        raise InputError("run kbench nightly in the git repository of the kernels") from None
    if (commit := repository.commit("HEAD")) is None:
        raise InputError("this repository has no commit yet; commit the kernels first")
    if given["backend"] not in (backends := sorted(entry_points(BACKENDS))):
        there_are = ", ".join(backends)
        raise InputError(f"no backend is called {given['backend']!r}; there are: {there_are}")
    compare_flags = _flags("--threshold", given["threshold"]) + _flags("--build", given["build"])
    compare_flags += _split("--compare-options", given["compare_options"])
    _parse(compare.command, ["BASE", "HEAD", *compare_flags], "--compare-options")
    words = {each.name: _flags(each.opts[0], given[str(each.name)]) for each in _SHARED}
    words["device"] = _flags("--device", ",".join(map(str, options.device)))
    flags = [word for name, own in words.items() if name not in _FILTERS for word in own]
    return Request(
        repository,
        commit,
        base=repository.resolve(given["base"]).commit if given["base"] else None,
        cases=options.cases,
        flags=[*flags, "--json"] if given["json"] else flags,
        filters=[word for name in _FILTERS for word in words[name]],
        run_flags=_flags("--budget", given["budget"]),
        compare_flags=compare_flags,
        can_filter=_check_cases(options),
    )


def _check_cases(options: Options) -> bool:
    """Return whether filters can pick out any of the rows without upsetting the other flags."""
    selection = options.selection
    find_case_files(options.cases, problems := Problems())
    problems.raise_any()
    try:
        cases = load_cases(options.cases, selection)
    except InputError:
        # A commit that breaks a case file is no mistake in the command, and gets its red night.
        supplies = (selection.reference, selection.workloads, *selection.solution_folders)
        if options.cases and not any((*supplies, *selection.candidates, selection.op)):
            try:
                load_cases(options.cases, Selection())
            except InputError:
                return False
        raise
    return not selection.variables and not any(case.problem_kind for case in cases)


def _check_baseline(night: Night, baseline: str, repository: Repository) -> None:
    """Refuse what cannot name a stored night. Only the history knows which of the rest do."""
    runs, commits = night.kept("runs").parent, night.kept("commits").parent
    if baseline == night.name or (runs / baseline).is_dir() or Path(baseline).is_dir():
        return
    known = [repository.commit(baseline) or "", *(p.read_text() for p in commits.glob("[!.]*"))]
    if not any(commit.startswith(baseline.lower()) for commit in known):
        raise InputError(f"the baseline {baseline!r} is neither a night in {runs} nor its commit")


def _flags(flag: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        value = tuple(f"{name}={text}" for name, text in value.items())
    values = value if isinstance(value, tuple) else (value,)
    return [f"{flag}={each}" for each in values if each not in (None, "")]


def _split(flag: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def _parse(other: click.Command, words: list[str], flag: str) -> dict[str, Any]:
    try:
        parsed = other.make_context(other.name, words).params
    except click.UsageError as error:
        raise InputError(f"{flag}: {error.format_message()}") from None
    Options(threshold=parsed["threshold"]).threshold_or(3)
    return parsed

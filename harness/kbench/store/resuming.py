"""What a run set out to do, and whether a resumed run would still be the same one."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kbench.model.case import Case, Implementation
from kbench.model.rows import Run
from kbench.store.codec import encode
from kbench.store.conditions import environment_manifest
from kbench.store.digests import Json, Object, canonical, hex_of
from kbench.store.implementation import read_source
from kbench.store.naming import without_empty
from kbench.store.upgrade import format_1_digest
from kbench.store.workload import describe_work

_Plan = Mapping[str, Mapping[str, Any]]


def stored_path(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def describe_plan(cases: Sequence[Case], entries: Mapping[Path, Object | None], root: Path) -> Json:
    """Describe the work and code of every planned row. `entries` holds each function's own file."""

    def code(implementation: Implementation) -> Json:
        source = entries[implementation.path]
        return {
            "file": stored_path(implementation.path, root),
            "source": source.digest if source else "unreadable",
            "function": implementation.function,
            "language": implementation.language,
            "tunables": canonical(implementation.tunables),
            **without_empty(
                setup=implementation.setup and code(implementation.setup),
                clobbers=list(implementation.clobbers),
            ),
        }

    return {
        f"{case.op}: {case.name}": {
            "workload": hex_of(describe_work(case).workload.digest),
            "metrics": canonical([case.bytes_per_call, case.flops_per_call]),
            "implementations": {i.name: code(i) for i in case.implementations},
            **({"check": code(case.check)} if case.check else {}),
        }
        for case in cases
    }


def upgraded_plan(plan: _Plan, cases: Sequence[Case]) -> _Plan:
    """A plan of format 1, with today's digest for each workload that one of `cases` still has."""
    works = map(describe_work, cases)
    today = {hex_of(format_1_digest(work)): hex_of(work.workload.digest) for work in works}
    return {
        name: {**entry, "workload": today.get(entry["workload"], entry["workload"])}
        for name, entry in plan.items()
    }


def changes(
    stored: Run, now: Run, stored_plan: _Plan, plan: _Plan, root: Path, rebuilt: bool = False
) -> list[str]:
    """Why `now` cannot continue `stored`, in words."""
    if rebuilt:  # A comparison's base is judged by files in a copy of HEAD, whose folder is new.
        stored_plan, plan = _by_file_name(stored_plan), _by_file_name(plan)
    found = [
        *_differences("the machine", _machine(stored), _machine(now)),
        *_differences("the protocol", _protocol(stored), _protocol(now)),
        *_differences("the run", {"shard": stored.shard}, {"shard": now.shard}),
        *_case_changes(stored_plan, plan),
        *_source_changes(stored, root, rebuilt),
    ]
    return list(dict.fromkeys(found))


def _by_file_name(tree: Mapping[str, Any]) -> Json:
    def shortened(key: str, value: Any) -> Any:
        if isinstance(value, dict) and key != "tunables":
            return _by_file_name(value)
        return Path(value).name if key == "file" else value

    return {key: shortened(key, value) for key, value in tree.items()}


def _machine(run: Run) -> Json:
    spec = environment_manifest(run.environment)["spec"]
    return {"backend": run.environment.backend, **dict(_leaves(spec))}


def _protocol(run: Run) -> Json:
    return {k: v for k, v in (encode(run.method) or {}).items() if k != "description"}


def _leaves(tree: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _differences(subject: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            yield f"{subject} changed: {key} was {old.get(key)!r}, and is {new.get(key)!r}"


def _case_changes(old: _Plan, new: _Plan) -> Iterator[str]:
    for name in {**old, **new}:
        if name not in old or name not in new:
            yield f"the cases changed: {name} is {'new' if name in new else 'gone'}"
            continue
        for key in ("workload", "metrics", "check"):
            if old[name].get(key) != new[name].get(key):
                yield f"the cases changed: the {key} of {name}"
        yield from _code_changes(old[name]["implementations"], new[name]["implementations"])


def _code_changes(old: _Plan, new: _Plan) -> Iterator[str]:
    for name in {**old, **new}:
        if name not in old or name not in new:
            yield f"the implementations changed: {name} is {'new' if name in new else 'gone'}"
            continue
        if old[name]["source"] != new[name]["source"]:
            yield f"the source changed: {new[name]['file']}"
        settings = [{**side[name], "source": None} for side in (old, new)]
        yield from _differences(f"the implementation {name}", *settings)


def _source_changes(stored: Run, root: Path, rebuilt: bool) -> Iterator[str]:
    for source in dict.fromkeys(source for row in stored.results for source in row.sources):
        if rebuilt and not Path(source.path).is_absolute():
            continue
        now = read_source(root / source.path)
        if now is None or now.digest != source.digest:
            yield f"the source changed: {source.path}"

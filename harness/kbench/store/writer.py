"""Writing a stored run, a row at a time."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from kbench.errors import InputError, KbenchError
from kbench.folders import INDEX
from kbench.model.case import Case, Implementation
from kbench.model.environment import Environment, is_same_memory
from kbench.model.options import Shard
from kbench.model.outcome import Ceilings, Outcome, SourceFile
from kbench.model.protocols import Method
from kbench.model.rows import Row, Run, Source
from kbench.store.conditions import environment_manifest, protocol_manifest
from kbench.store.digests import Object, manifest_digest, read_object
from kbench.store.folder import RunFolder, fresh_folder, holds_run
from kbench.store.git import WorkTree, find_work_tree
from kbench.store.implementation import describe_code, read_source
from kbench.store.index import FORMAT_VERSION, JOURNAL, Index, index_bytes, read_index, row_text
from kbench.store.naming import record_name
from kbench.store.record import gather_evidence, run_manifest
from kbench.store.resuming import changes, describe_plan, stored_path, upgraded_plan
from kbench.store.workload import comparator, describe_work
from kbench.text import at_most

_REWRITE_SPACING = 50  # Rewriting run.json gets a fiftieth of the time, however long it grows.
_CHANGES_SHOWN = 10


class RunWriter:
    """Writes one stored run. Leaving its `with` block keeps the rows that were stored so far."""

    def __init__(
        self,
        path: Path | None,
        *,
        command: Sequence[str],
        environment: Environment,
        method: Method,
        cases: Sequence[Case],
        ceilings: Ceilings | None,
        shard: Shard | None,
        work_tree: WorkTree | None = None,
        resume: bool = False,
        rebuilt: bool = False,
    ) -> None:
        """Start a run in `path`, or in a new folder under kbench-runs/.

        With `resume`, continue the run in `path`, if all that its rows depend on is as it was.
        `rebuilt` says that the caller vouches for the work tree, whose built files may differ.
        """
        if resume and not (path and holds_run(path)):
            raise InputError(f"{path} holds no run to resume. Leave out --resume to start one.")
        self._work_tree = work_tree or find_work_tree(cases)
        self._statistic = method.statistic
        self._conditions = {
            "protocol": protocol_manifest(method),
            "environment": environment_manifest(environment),
        }
        self._run = Run(
            results=(),
            environment=environment,
            method=method,
            ceilings=ceilings,
            command=tuple(command),
            commit=self._work_tree.commit,
            dirty=self._work_tree.dirty,
            repository=self._work_tree.remote,
            started_at=datetime.now(UTC),
            shard=shard,
            complete=False,
            protocol_digest=manifest_digest(self._conditions["protocol"]),
            environment_digest=manifest_digest(self._conditions["environment"]),
        )
        pairs = [(case, i) for case in cases for i in case.implementations]
        self._positions = {(c.op, c.name, i.name): n for n, (c, i) in enumerate(pairs)}
        # Read now, so that a kernel which is edited during the run is still stored as it ran.
        files = {path for case in cases for path in case.source_files}
        self._entries = {path: read_source(path) for path in files}
        self._plan = Object.of_value(describe_plan(cases, self._entries, self._work_tree.root))
        self._rows: dict[int, tuple[Row, str]] = {}
        self._journalled = 0
        self._version = FORMAT_VERSION
        self._next_rewrite = 0.0
        self._closed = False
        ops = {case.op for case in cases}
        path = path or fresh_folder(datetime.now(UTC), ops.pop() if len(ops) == 1 else "run")
        self._folder = RunFolder(path) if resume else RunFolder.claim(path, self._index_bytes())
        try:
            if resume:
                self._resume(read_index(path), cases, rebuilt)
            self._folder.put([self._plan, *map(Object.of_manifest, self._conditions.values())])
            self._folder.put(filter(None, self._entries.values()))
        except BaseException:
            self._folder.release()
            raise

    @property
    def path(self) -> Path:
        return self._folder.path

    def done(self, case: Case, implementation: Implementation) -> Row | None:
        entry = self._rows.get(self._positions.get((case.op, case.name, implementation.name), -1))
        return entry[0] if entry else None

    def add(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row:
        """Store a result, in place of any earlier one. It survives SIGKILL once this returns."""
        earlier = self.done(case, implementation)
        row = self._store(case, implementation, outcome)
        position = self._positions.setdefault(row.key, len(self._positions))
        text = row_text(row, position)
        self._journalled += 1
        self._folder.write(f"{JOURNAL}/{self._journalled:06}.json", f"{text}\n".encode())
        self._rows[position] = (row, text)
        if earlier and earlier.record and not row.record:
            self._folder.remove_record(earlier.record)
        if time.monotonic() >= self._next_rewrite:
            self._rewrite_index()
        return row

    def finish(self) -> Run:
        """Mark the run complete."""
        self._run = replace(self._run, complete=True)
        try:
            self._rewrite_index()
        finally:
            self._closed = True
            self._folder.release()
        rows = tuple(self._rows[position][0] for position in sorted(self._rows))
        return replace(self._run, results=rows, path=self.path)

    def close(self) -> None:
        """Stop without finishing, so that `resume` can do the rest."""
        if not self._closed:
            self._closed = True
            # The journal has every row, so a failure loses none.
            with contextlib.suppress(KbenchError):
                self._rewrite_index()
            self._folder.release()

    def __enter__(self) -> RunWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _resume(self, index: Index, cases: Sequence[Case], rebuilt: bool) -> None:
        stored = index.run
        if index.plan_digest is None:
            raise InputError(f"{self.path} was imported, so there is nothing to resume")
        now, memory = self._run.environment, stored.environment.device.memory_bytes
        if is_same_memory(now.device.memory_bytes, memory):  # It may be another card of the model.
            now = replace(now, device=replace(now.device, memory_bytes=memory))
            self._run = replace(self._run, environment=now)
            self._conditions["environment"] = environment_manifest(now)
        same = index.plan_digest == self._plan.digest
        old = self._plan.data if same else read_object(self.path, index.plan_digest)
        before = upgraded_plan(json.loads(old), cases) if index.version == 1 else json.loads(old)
        plans = before, json.loads(self._plan.data)
        if found := changes(stored, self._run, *plans, self._work_tree.root, rebuilt):
            listed = "".join(f"\n  {change}" for change in at_most(found, _CHANGES_SHOWN))
            raise InputError(f"cannot resume {self.path}:{listed}\nUndo that, or use a new --out.")
        for row in stored.results:
            position = self._positions.setdefault(row.key, len(self._positions))
            self._rows[position] = (row, row_text(row, position))
        # Rows still to come may load files that the first commit did not have.
        moved = not stored.complete and (self._run.dirty or self._run.commit != stored.commit)
        self._run = replace(stored, results=(), dirty=stored.dirty or moved)
        # The stored rows stay in their format, so readers must go on upgrading them.
        self._journalled, self._version = index.journalled, index.version
        self._folder.remove_leftovers(keep={row.record for row in stored.results})
        self._folder.put([self._plan])
        self._rewrite_index()

    def _index_bytes(self) -> bytes:
        texts = (self._rows[position][1] for position in sorted(self._rows))
        return index_bytes(self._run, texts, self._plan.digest, self._journalled, self._version)

    def _rewrite_index(self) -> None:
        start = time.monotonic()
        self._folder.write(INDEX, self._index_bytes())
        end = time.monotonic()
        self._next_rewrite = end + _REWRITE_SPACING * (end - start)
        self._folder.clear_journal()

    def _store(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row:
        """Write a row's objects and then its record, so that no digest ever dangles."""
        row = Row.of(case, implementation, outcome, self._statistic)
        sources = self._store_sources(implementation, outcome)
        work, evidence = describe_work(case), gather_evidence(outcome)
        code = describe_code(
            case,
            implementation,
            sources=sources,
            tunables=row.tunables,
            operation_digest=work.operation.digest,
            architecture=self._run.environment.device.architecture,
            work_tree=self._work_tree,
        )
        self._folder.put([*work.attachments, work.operation, work.workload])
        self._folder.put([code.tree, code.manifest, *evidence.objects])
        report = evidence.compile_report
        is_proven = evidence.samples and row.status == "passed"  # An unchecked time is no record.
        row = replace(
            row,
            workload_digest=work.workload.digest,
            implementation_digest=code.manifest.digest,
            protocol_digest=self._run.protocol_digest,
            environment_digest=self._run.environment_digest,
            samples_digest=evidence.samples.digest if evidence.samples else None,
            compile_report_digest=report.digest if report else None,
            sources=tuple(
                Source(stored_path(s.path, self._work_tree.root), s.digest) for s in sources
            ),
            record=record_name(*row.key) if row.failed or is_proven else None,
            folder=self.path,
        )
        if row.record:
            run = run_manifest(
                row,
                outcome.timing.samples_ns if outcome.timing else (),
                evidence,
                comparator=comparator(case),
                commit=self._run.commit,
                dirty=self._run.dirty,
                observed_at=datetime.now(UTC),
            )
            self._folder.put_record(row.record, {"run": run, **self._conditions})
        return row

    def _store_sources(
        self, implementation: Implementation, outcome: Outcome
    ) -> tuple[SourceFile, ...]:
        sources, path = outcome.sources, implementation.path
        if not sources and (entry := self._entries.get(path) or read_source(path)):
            sources = (SourceFile(path, entry.digest, len(entry.data)),)
        for source in sources:
            if not self._folder.has(source.digest):
                now = read_source(source.path)
                # A source that was edited since it was loaded is lost, and `validate` will say so.
                self._folder.put([now] if now and now.digest == source.digest else [])
        return sources

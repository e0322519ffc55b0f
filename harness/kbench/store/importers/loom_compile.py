"""The compile report inside a Loom result."""

from collections.abc import Iterator

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from kbench.model.outcome import KernelReport
from kbench.store.importers.result import UNKNOWN


class _Entry(BaseModel):
    function: str | None = None
    instruction_count: int | None = None
    code_byte_count: int | None = None
    private_memory_bytes: int | None = None
    local_memory_bytes: int | None = None
    allocation_spill_count: int | None = None
    register_pressure_peak_live_units: int | None = None
    static_instruction_mix: dict[str, int] = {}


class _Entries(BaseModel):
    rows: list[_Entry] = []


class _Access(BaseModel):
    function: str | None = None
    bank_conflict_kind: str | None = None


class _Lowering(BaseModel):
    memory_rows: list[_Access] = []


class Compilation(BaseModel):
    status_code: int = Field(
        default=0, validation_alias=AliasChoices("status_code", AliasPath("status", "code"))
    )
    function: str | None = None
    backend: str | None = None
    target_key: str | None = None
    entries: _Entries = _Entries()
    source_low: _Lowering = _Lowering()


def kernels(report: Compilation) -> tuple[KernelReport, ...]:
    return tuple(_kernel(entry, report) for entry in report.entries.rows)


def _kernel(entry: _Entry, report: Compilation) -> KernelReport:
    accesses = (a for a in report.source_low.memory_rows if a.function == entry.function)
    notes = list(dict.fromkeys(a.bank_conflict_kind for a in accesses if a.bank_conflict_kind))
    # Loom counts live values and spills, which are not registers and bytes.
    if (live := entry.register_pressure_peak_live_units) is not None:
        notes.append(f"peak register pressure {live}")
    if entry.allocation_spill_count:
        notes.append(f"{entry.allocation_spill_count} spills")
    mix = {name.removesuffix("_count"): n for name, n in entry.static_instruction_mix.items() if n}
    mix.pop("descriptor", None)  # The descriptor count is the total of the others.
    return KernelReport(
        name=entry.function or UNKNOWN,
        target=report.target_key or UNKNOWN,
        toolchain=f"Loom {report.backend or ''}".rstrip(),
        spill_bytes=0 if entry.allocation_spill_count == 0 else None,
        shared_bytes=entry.local_memory_bytes,
        private_bytes=entry.private_memory_bytes,
        code_bytes=entry.code_byte_count,
        instructions=entry.instruction_count,
        mix=mix or None,
        note="; ".join(notes) or None,
    )


def compile_metrics(report: Compilation) -> Iterator[tuple[str, float]]:
    """A record has room for the figures of one kernel."""
    if len(report.entries.rows) == 1:
        figures = report.entries.rows[0].model_dump()
        yield from ((name, value) for name, value in figures.items() if isinstance(value, int))

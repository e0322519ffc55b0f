"""One call of `bench` or `assert_correct`, from the choice of a device to the run."""

import contextlib
import os
import sys
import tempfile
from dataclasses import fields, replace
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

from kbench.drive.machine import Conditions, device_lock, known_ceilings, with_step
from kbench.drive.progress import Progress
from kbench.drive.run.ledger import Ledger, Rows, RowsInMemory
from kbench.engine.inputs.supplied import with_digest
from kbench.engine.language import Language
from kbench.engine.modules import weights_of
from kbench.engine.timing.timer import measure_step
from kbench.errors import InputError, MachineError
from kbench.inprocess.arguments import Arguments
from kbench.inprocess.borrowing import borrowing
from kbench.inprocess.request import Entry, Request
from kbench.inprocess.sources import implementation_of
from kbench.inprocess.trials import Trials
from kbench.installation import BACKENDS, entry_points
from kbench.model.case import REFERENCE, Case, Workload
from kbench.model.environment import Environment
from kbench.model.options import WorkerSetup
from kbench.model.outcome import Outcome
from kbench.model.protocols import KERNELS
from kbench.model.rows import Run
from kbench.plugins import Device, Unavailable
from kbench.report.shown import ShownRun
from kbench.store.folder import check_writable
from kbench.store.writer import RunWriter
from kbench.worker.backends import choose, load_language, open_device, span_step

_INTERPRETED = "TRITON_INTERPRET is set, so a time would be the interpreter's"
_NAMED_INPUTS = 3


def run_request(request: Request) -> Run:
    options, grad_enabled = request.options, torch.is_grad_enabled()
    functions = [entry.function for entry in request.entries]
    arguments = Arguments(request.args, request.kwargs, functions)
    if options.out:
        check_writable(options.out)
    where = _device_of(request, arguments)
    environment = _environment(where, options.backend)
    interpreted = "triton" in sys.modules and os.environ.get("TRITON_INTERPRET", "0") == "1"
    with contextlib.ExitStack() as stack:
        stack.enter_context(borrowing(str(where), functions))
        device = open_device(environment, own_process=False)
        if torch.device(device.torch_device) != where or "torch" not in device.languages:
            raise InputError(f"the backend {environment.backend} does not run torch on {where}")
        languages = Language(device), _language(request.language, device)
        languages[1].untimed_because = _INTERPRETED if interpreted else languages[1].untimed_because
        ceilings = None
        if options.mode == "time":
            stack.enter_context(device_lock(environment))
            ceilings = known_ceilings(environment)
            step_ns = span_step(environment, device) if options.timer == KERNELS else None
            step_ns = step_ns or (ceilings.step_ns if ceilings else measure_step(device) or 0.0)
            environment = with_step(environment, step_ns)
            device.info = environment.device
        trials = stack.enter_context(
            Trials(request, arguments, languages, grad_enabled=grad_enabled)
        )
        outcomes = trials.run()
    setup = WorkerSetup(environment, options.protocol, options.mode, timer=options.timer)
    conditions = Conditions(setup, ceilings)
    run = (
        _stored(request, trials, outcomes, conditions)
        if options.out
        else _kept(request, trials, outcomes, conditions)
    )
    return ShownRun(**{field.name: getattr(run, field.name) for field in fields(run)})


def _device_of(request: Request, arguments: Arguments) -> torch.device:
    """With no tensor in sight, only a call can show where the work is done."""
    function, tensors = request.entries[0].function, list(arguments.tensors.values())
    if isinstance(function, torch.nn.Module):
        tensors += (weight.tensor for weight in weights_of(function).values())
    if not tensors:
        in_use = _accelerator_in_use()
        # A failure will show again, as a row.
        with borrowing(str(in_use), [function]), contextlib.suppress(Exception):
            leaves = tree_leaves(function(*request.args, **request.kwargs))
            tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    devices = [tensor.device for tensor in tensors]
    if not devices and request.options.backend != "cpu":
        devices = [_accelerator_in_use()]
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))


def _accelerator_in_use() -> torch.device:
    """It is the CPU if the program has opened no other device."""
    kind = torch.accelerator.current_accelerator()
    if kind and getattr(torch.get_device_module(kind), "is_initialized", bool)():
        return torch.device(kind.type, torch.accelerator.current_device_index())
    return torch.device("cpu")


def _environment(where: torch.device, backend: str | None) -> Environment:
    name = backend or ("rocm" if where.type == "cuda" and torch.version.hip else where.type)
    if backend is None and name not in entry_points(BACKENDS):
        raise MachineError(f"no backend is known for tensors on {where}; name one with backend=")
    return choose(name, where.index or 0)


def _language(name: str, device: Device) -> Language:
    try:
        return Language(device) if name == "torch" else load_language(name)(device)
    except Unavailable as missing:
        raise MachineError(str(missing)) from None


def _kept(
    request: Request, trials: Trials, outcomes: dict[str, Outcome], conditions: Conditions
) -> Run:
    case, rows = _case(request, trials.workload, None), RowsInMemory(conditions.method.statistic)
    _add_rows(request, case, outcomes, conditions, rows)
    method = conditions.method if request.options.mode == "time" else None
    return Run(rows.in_order([case]), conditions.environment, method, conditions.ceilings)


def _stored(
    request: Request, trials: Trials, outcomes: dict[str, Outcome], conditions: Conditions
) -> Run:
    workload, values, options = trials.workload, trials.values, request.options
    inputs = (with_digest(t, values[t.name]) if t.name in values else t for t in workload.inputs)
    with tempfile.TemporaryDirectory() as scratch:
        case = _case(request, replace(workload, inputs=tuple(inputs)), Path(scratch))
        with RunWriter(
            options.out,
            command=options.command,
            environment=conditions.environment,
            method=conditions.method,
            cases=[case],
            ceilings=conditions.ceilings,
            shard=None,
        ) as writer:
            _add_rows(request, case, outcomes, conditions, writer)
            return writer.finish()


def _add_rows(
    request: Request, case: Case, outcomes: dict[str, Outcome], conditions: Conditions, rows: Rows
) -> None:
    ledger = Ledger(conditions, rows, Progress(), request.baseline, lambda *_: "")
    for implementation in case.implementations:
        ledger.finish(case, implementation, outcomes[implementation.name])


def _case(request: Request, workload: Workload, scratch: Path | None) -> Case:
    first, *others = (
        implementation_of(entry, "torch" if entry.name == REFERENCE else request.language, scratch)
        for entry in request.entries
    )
    check = request.check and implementation_of(Entry("check", request.check), "torch", scratch)
    shown = [t for t in workload.inputs if t.name not in workload.upstream][:_NAMED_INPUTS]
    words = [f"{t.name} {t.dtype.token}[{','.join(map(str, t.shape))}]" for t in shown]
    words += [] if workload.pass_ == "forward" else [f"{workload.pass_} pass"]
    return Case(
        **{field.name: getattr(workload, field.name) for field in fields(Workload)},
        name=", ".join(words) or "call",
        op=request.op,
        file=Path.cwd() / request.op,
        reference=first,
        candidates=tuple(others),
        check=check,
    )

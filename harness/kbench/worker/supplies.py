"""The inputs of a case that come from files, from `generate`, and from its module's weights."""

from dataclasses import replace
from functools import partial

import torch

from kbench import heartbeat
from kbench.engine.check.oracle import LiveOracle
from kbench.engine.check.own_check import OwnCheck
from kbench.engine.completion import complete
from kbench.engine.inputs import draws
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.generate import with_repeats
from kbench.engine.inputs.supplied import describe, values_of, with_digest
from kbench.engine.inputs.tensors import dtype_name, torch_dtype
from kbench.engine.kernel import Kernel
from kbench.engine.modules import Weight, build_module, describe_weight, is_module_class, weights_of
from kbench.errors import InputError
from kbench.model.case import (
    FILE,
    GENERATED,
    KERNELBENCH,
    SUPPLIED,
    WEIGHT,
    Case,
    Input,
    Notes,
    Pending,
    Unread,
    gradient_misfit,
)
from kbench.model.outcome import Failure
from kbench.model.tensor_files import Header, UnreadableFile
from kbench.worker.functions import Functions
from kbench.worker.generator import Generator
from kbench.worker.problem_sets.kernelbench_inputs import described
from kbench.worker.tensor_files import read_tensor


def live_oracle(
    case: Case, reference: Kernel, functions: Functions, check: OwnCheck | None
) -> LiveOracle:
    device = reference.language.device.torch_device
    values = supplied_values(case, functions, device)
    if case.generate is None:
        return LiveOracle(reference, values, check)
    return LiveOracle(
        reference, values, check, partial(Generator(case, functions).fresh, values, device)
    )


def supplied_values(case: Case, functions: Functions, device: str) -> Values:
    """The values of a complete case's inputs that no fill describes."""
    tensors = dict(Generator(case, functions)().tensors) if case.generate else {}
    if any(spec.fill.generator == WEIGHT for spec in case.inputs):
        tensors = {n: weight.tensor for n, weight in _weights(case, functions).items()} | tensors
    for spec in case.inputs:
        if spec.fill.file:
            tensors[spec.name] = _from_file(case, spec)
    return {
        spec.name: values_of(tensors[spec.name], device)
        for spec in case.inputs
        if spec.fill.generator in SUPPLIED
    }


def completed(case: Case, functions: Functions, device: str) -> Case:
    """The case with nothing pending. A fault of its file raises `InputError`."""
    case, pending, values = with_supplied_inputs(case, functions)
    has_buffers = any(spec.fill.generator == WEIGHT and not spec.vary for spec in case.inputs)
    if pending.infer_outputs or case.grad or has_buffers:
        heartbeat.beat("building the inputs")
        values = {name: tensor.to(device) for name, tensor in values.items()}
        values |= draws.draw([spec for spec in case.inputs if spec.name not in values], device)
        reference = partial(functions.kernel, implementation=case.reference)
        done = complete(case, reference, values, infer=pending.infer_outputs)
        assert isinstance(done, Case)
        case = done
    return _with_notes_on_gradients(case, pending)


def with_supplied_inputs(case: Case, functions: Functions) -> tuple[Case, Pending, Values]:
    """The case with all the inputs of its forward pass, and the supplied ones' values."""
    pending = case.pending or Pending()
    if case.problem_kind == KERNELBENCH:
        case = described(case)
    written: dict[str, Input | Unread] = {spec.name: spec for spec in case.inputs}
    written |= {spec.name: spec for spec in pending.unread}
    inputs: dict[str, Input] = {}
    values: Values = {}

    def add(spec: Input, tensor: torch.Tensor) -> None:
        notes = pending.notes.get(spec.name, Notes())
        values[spec.name] = values_of(tensor, "cpu")
        inputs[spec.name] = replace(
            with_digest(spec, values[spec.name]),
            static=spec.static if notes.static is None else notes.static,
            vary=spec.vary if notes.vary is None else notes.vary,
        )

    for name in pending.order or written:
        spec = written[name]
        if spec.fill.file:
            seen = describe(name, tensor := _from_file(case, spec), FILE)
            fill = replace(seen.fill, file=spec.fill.file)
            add(
                replace(seen, fill=fill, vary=spec.vary, strides=spec.strides, static=spec.static),
                tensor,
            )
        elif isinstance(spec, Input):
            inputs[name] = spec
    attrs = dict(case.attrs)
    if case.generate:
        generated = Generator(case, functions).repeatable()
        taken = {*inputs, *attrs, *(output.name for output in case.outputs)}
        if both := taken & {*generated.tensors, *generated.attrs}:
            raise _mistake(case, f"`generate` returns {min(both)}, which the case gives too")
        attrs |= generated.attrs
        for name, tensor in generated.tensors.items():
            add(describe(name, tensor, GENERATED), tensor)
    case = replace(case, inputs=tuple(inputs.values()), attrs=attrs, pending=None)
    grad = dict.fromkeys(case.grad)
    for name, weight in _weights(case, functions).items():
        if name not in inputs:
            add(describe_weight(name, weight), weight.tensor)
        if weight.tensor.requires_grad and (case.grad or case.pass_ != "forward"):
            grad[name] = None
    case = replace(case, inputs=tuple(inputs.values()), grad=tuple(grad))
    _check_names(case, pending)
    return case, pending, values


def _weights(case: Case, functions: Functions) -> dict[str, Weight]:
    loaded = functions.load(case.reference)
    if not is_module_class(loaded.function):
        return {}
    heartbeat.beat("building the module")
    with loaded.context.active():
        return weights_of(build_module(loaded.function, case))


def _from_file(case: Case, spec: Input | Unread) -> torch.Tensor:
    file = spec.fill.file
    assert file
    heartbeat.beat(f"reading {file.path.name}")
    try:
        tensor = read_tensor(file)
        header = Header.of(file.path, tensor.shape, dtype_name(tensor.dtype))
        found = describe(spec.name, tensor, FILE)
    except (UnreadableFile, Failure) as error:
        raise _mistake(case, f"for {spec.name}, {error}") from None
    if misfit := header.misfit(file.path, spec.shape, spec.dtype):
        raise _mistake(case, f"for {spec.name}, {misfit}")
    tensor = values_of(tensor.to(torch_dtype((spec.dtype or header.dtype).name)), "cpu")
    return with_repeats(tensor, replace(found, strides=spec.strides))


def _check_names(case: Case, pending: Pending) -> None:
    names = [spec.name for spec in case.inputs]
    remarked = [name for name in pending.notes if not name.startswith("grad_")]
    for key, listed in (("grad", case.grad), ("mutates", case.mutates), ("inputs", remarked)):
        if unknown := [name for name in listed if name not in names]:
            there_are = f"the inputs are: {', '.join(names)}"
            raise _mistake(case, f"`{key}` names {unknown[0]}, which is not an input; {there_are}")
    if case.pass_ != "forward" and not case.grad:
        raise _mistake(case, f"`pass: {case.pass_}` needs `grad`, a list of inputs")
    if misfit := gradient_misfit(case.grad, case.inputs, case.mutates):
        raise _mistake(case, misfit)


def _with_notes_on_gradients(case: Case, pending: Pending) -> Case:
    known = {*(f"grad_{name}" for name in case.grad), *(spec.name for spec in case.inputs)}
    if unknown := pending.notes.keys() - known:
        raise _mistake(case, f"{min(unknown)} is not the gradient of an input under `grad`")
    outputs = tuple(
        replace(
            output, tolerance=pending.notes.get(output.name, Notes()).tolerance or output.tolerance
        )
        for output in case.outputs
    )
    return replace(case, outputs=outputs)


def _mistake(case: Case, problem: str) -> InputError:
    return InputError(f"{case.file.name}: in {case.name!r}, {problem}")

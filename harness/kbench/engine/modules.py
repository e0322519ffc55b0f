"""An `nn.Module` as a kernel. Its weights are inputs, and so live in each slot's own buffers."""

import inspect
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, replace
from functools import partial
from inspect import Parameter
from typing import Any

import torch

from kbench import heartbeat
from kbench.engine.context import KernelContext
from kbench.engine.inputs.supplied import describe
from kbench.engine.inputs.tensors import dtype_name, torch_dtype
from kbench.engine.kernel import Kernel, T
from kbench.engine.seeding import seeded
from kbench.model.binding import Binding, bind
from kbench.model.case import WEIGHT, Input, Workload
from kbench.model.outcome import Failure

_MODULE = "kbench_module"
_LEARNED = "learned"

_Place = tuple[MutableMapping[str, Any], str]


@dataclass(frozen=True)
class Weight:
    """A parameter, a buffer or a plain tensor attribute, and each place where it is kept."""

    tensor: torch.Tensor
    places: list[_Place]

    @property
    def is_parameter(self) -> bool:
        return isinstance(self.tensor, torch.nn.Parameter)


def is_module_class(function: object) -> bool:
    return isinstance(function, type) and issubclass(function, torch.nn.Module)


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """The module inside what `torch.compile` returns, which has the names and the signature."""
    inner: torch.nn.Module = getattr(module, "_orig_mod", module)
    return inner


def weights_of(module: torch.nn.Module) -> dict[str, Weight]:
    """They are named as parameters can be, so that `proj.weight` is `proj_weight`."""
    found: dict[int, tuple[str, Weight]] = {}
    for prefix, owner in module.named_modules(remove_duplicate=False):
        path = [part for part in prefix.split(".") if part not in ("", "_orig_mod")]
        for holder in (owner._parameters, owner._buffers, vars(owner)):
            for key, tensor in holder.items():
                if isinstance(tensor, torch.Tensor):
                    name = "_".join((*path, key))
                    name = name if name.isidentifier() else f"m{name}"
                    _, weight = found.setdefault(id(tensor), (name, Weight(tensor, [])))
                    weight.places.append((holder, key))
    weights: dict[str, Weight] = {}
    for name, weight in found.values():
        while name in weights:
            name += "_"
        weights[name] = weight
    return weights


def describe_weight(name: str, weight: Weight) -> Input:
    """Buffers hold statistics, masks and tables, and so only parameters are ever redrawn."""
    spec = describe(name, weight.tensor, WEIGHT)
    if weight.is_parameter and spec.dtype.is_inexact:
        spec = replace(spec, fill=replace(spec.fill, measured=True, parameters={_LEARNED: 1}))
    return replace(spec, static=True, vary=weight.is_parameter)


def matched_weights(module: torch.nn.Module, workload: Workload, label: str) -> dict[str, Weight]:
    """The module's weights by the inputs that stand for them: by name, or else by order."""
    inputs = {spec.name: spec for spec in workload.inputs if spec.name not in workload.upstream}
    own = weights_of(module)
    matched = {name: weight for name, weight in own.items() if name in inputs}
    spare = [s for s in inputs.values() if s.fill.generator == WEIGHT and s.name not in matched]
    left = {name: weight for name, weight in own.items() if name not in matched}
    if [spec.shape for spec in spare] != [weight.tensor.shape for weight in left.values()]:
        spare = [spec for spec in spare if spec.fill.parameters.get(_LEARNED)]
        left = {name: weight for name, weight in left.items() if weight.is_parameter}
    if spare and left:
        if len(spare) != len(left):
            raise Failure(
                "runtime_error",
                f"{label} cannot take the reference's weights: it has {', '.join(left)}, "
                f"and the reference has {', '.join(spec.name for spec in spare)}",
            )
        matched |= zip((spec.name for spec in spare), left.values(), strict=True)
    for name, weight in matched.items():
        found = f"{dtype_name(weight.tensor.dtype)} {list(weight.tensor.shape)}"
        if found != (wanted := f"{inputs[name].dtype.name} {list(inputs[name].shape)}"):
            raise Failure("runtime_error", f"{label} has {name} as {found}; the case has {wanted}")
    return matched


def as_weight(buffer: torch.Tensor) -> torch.Tensor:
    """A tensor that a module may point elsewhere, as a recurrent one does for cuDNN."""
    return buffer if buffer.requires_grad else buffer.data


def with_weights(
    call: Callable[[], T], weights: Iterable[tuple[str, Weight]], arguments: Mapping[str, Any]
) -> partial[T]:
    """A call during which a module that is not ours holds these arguments as its weights."""
    swaps = [
        (holder, key, arguments[name], weight.tensor)
        for name, weight in weights
        for holder, key in weight.places
    ]
    return partial(_swapping, call, swaps)


def _swapping(call: Callable[[], T], swaps: list[tuple[Any, str, Any, Any]]) -> T:
    for holder, key, new, _ in swaps:
        holder[key] = new
    try:
        return call()
    finally:
        for holder, key, _, old in swaps:
            holder[key] = old


def build_module(kind: Callable[..., torch.nn.Module], workload: Workload) -> torch.nn.Module:
    """Build it under a fixed seed, in the dtype of the first float input, as a model would be."""
    floats = (t.dtype for t in workload.inputs if t.dtype.kind == "float" and t.dtype.size > 1)
    dtype, usual = next(floats, None), torch.get_default_dtype()
    torch.set_default_dtype(torch_dtype(dtype.name) if dtype else usual)
    try:
        with seeded(0):
            init = workload.init
            module = kind(**init) if isinstance(init, Mapping) else kind(*init)
    finally:
        torch.set_default_dtype(usual)
    return module.train(bool(workload.grad) or workload.pass_ != "forward")


class ClassKernel(Kernel):
    """A module is built for each slot, and again for new weights.

    So what it derives from its weights on its first call is never stale or shared, and a
    reference's Python objects are as far from the cache as a candidate's.
    """

    def __init__(
        self,
        kind: Callable[..., torch.nn.Module],
        workload: Workload,
        context: KernelContext,
        *,
        for_oracle: bool = False,
        **options: Any,
    ) -> None:
        self._build = partial(build_module, kind, workload)
        heartbeat.beat("building the module")
        with context.active(), context.watch():
            self._unused: torch.nn.Module | None = self._build()
        self._positional: list[str] = []
        super().__init__(_call_module, workload, context, **options)
        # The oracle calls the reference too often to build it each time. But a recurrent layer
        # would pack its weights anew at each change of them.
        recurrent = any(isinstance(each, torch.nn.RNNBase) for each in self._unused.modules())
        self._is_shared = for_oracle and not recurrent
        if self.setup:
            raise Failure("runtime_error", f"{self.label} is a module, so it has no `setup`")

    @property
    def is_stateful(self) -> bool:
        return True

    def prepare(self, buffers: Mapping[str, Any]) -> dict[str, Any]:
        module = self._build() if self._unused is None else self._unused
        weights = matched_weights(module, self.workload, self.label)
        if self._is_shared:
            weights = {name: _emptied(weight) for name, weight in weights.items()}
        else:
            self._unused = None
            _move_all_but(module, weights, self.language.device.torch_device)
            weights = {n: replace(weight, tensor=buffers[n]) for n, weight in weights.items()}
        given = {name: as_weight(buffers[name]) for name in weights}
        given |= {name: buffers[name] for name in self._positional}
        return {**super().prepare(buffers), **given, _MODULE: (module, weights)}

    def call_with(self, arguments: Mapping[str, Any]) -> partial[object]:
        named = {**arguments, **{name: self.language.handle(name) for name in self.binding.handles}}
        module, weights = named.pop(_MODULE)
        own = {name: named.pop(name) for name in weights}
        leading = [named.pop(name) for name in self._positional]
        call = partial(self._function, module=module, args=leading, kwargs=named)
        if self._is_shared:
            return with_weights(call, weights.items(), own)
        for name, weight in weights.items():
            for holder, key in weight.places:
                holder[key] = own[name]
        return call

    def backward_with(
        self, backward: Callable[[], T], arguments: Mapping[str, Any]
    ) -> Callable[[], T]:
        """A checkpoint runs part of the forward again."""
        _, weights = arguments[_MODULE]
        return with_weights(backward, weights.items(), arguments) if self._is_shared else backward

    def _bind(self, function: Callable[..., Any], tunables: Mapping[str, Any]) -> Binding:
        """Libraries name the same argument differently, so inputs may also go by their order."""
        assert self._unused is not None
        workload, forward = self.workload, self._unused.forward
        apart = {spec.name for spec in workload.inputs if spec.fill.generator == WEIGHT}
        apart |= {*matched_weights(self._unused, workload, self.label), *workload.upstream}
        passed = [spec.name for spec in workload.inputs if spec.name not in apart]
        signature = inspect.signature(forward)
        if not set(passed) <= signature.parameters.keys():
            kinds = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
            leading = [p for p in signature.parameters.values() if p.kind in kinds]
            required = [p.name for p in leading if p.default is p.empty]
            by_name = {*passed, *workload.attrs, *tunables, *(o.name for o in workload.outputs)}
            if len(leading) >= len(passed) and not (required and by_name >= set(required)):
                self._positional = passed
                forward = partial(forward, *passed)
        return bind(
            forward,
            workload,
            self.label,
            tunables=tunables,
            handles=self.language.handles,
            is_reference=self.is_reference,
            apart={*apart, *self._positional},
        )


def _call_module(module: torch.nn.Module, args: list[Any], kwargs: dict[str, Any]) -> object:
    return module(*args, **kwargs)


def _emptied(weight: Weight) -> Weight:
    """Each call brings the values, so between calls a weight needs only its shape and dtype."""
    empty = torch.empty((), dtype=weight.tensor.dtype).expand(weight.tensor.shape)
    if weight.is_parameter:
        empty = torch.nn.Parameter(empty, weight.tensor.requires_grad)
    for holder, key in weight.places:
        holder[key] = empty
    return replace(weight, tensor=empty)


def _move_all_but(module: torch.nn.Module, matched: Mapping[str, Weight], device: str) -> None:
    taken = {id(weight.tensor) for weight in matched.values()}
    for weight in weights_of(module).values():
        if id(weight.tensor) not in taken:
            moved = weight.tensor.detach().to(device)
            for holder, key in weight.places:
                holder[key] = moved

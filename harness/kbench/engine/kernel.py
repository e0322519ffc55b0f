"""A callable, bound to a workload: the one way in which code enters the engine."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import takewhile
from types import FunctionType
from typing import Any, TypeVar

from kbench.engine.context import KernelContext
from kbench.engine.setup import Setup
from kbench.model.binding import Binding, bind, check_clobbers
from kbench.model.case import Workload
from kbench.model.outcome import Failure

T = TypeVar("T")


class Kernel:
    """A function bound to a workload. A misfit raises `Failure`, which calls it `label`.

    `clobbers` are the tensors that it uses as scratch.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        workload: Workload,
        context: KernelContext,
        *,
        label: str = "the function",
        tunables: Mapping[str, Any] | None = None,
        is_reference: bool = False,
        setup: Setup | None = None,
        clobbers: Collection[str] = (),
    ) -> None:
        self.workload = workload
        self.context = context
        self.language = language = context.language
        self.label = label
        self.is_reference = is_reference
        self.setup = setup
        self.clobbers = frozenset(clobbers)
        check_clobbers(clobbers, workload, label)
        self.binding = self._bind(function, tunables or {})
        self._function = language.adapt(function, workload)
        self._forward_outputs = [output.name for output in workload.forward_outputs]

    @property
    def is_stateful(self) -> bool:
        """Whether what `prepare` gives depends on the values of the static inputs."""
        return self.setup is not None

    @property
    def tunables(self) -> Mapping[str, Any]:
        return {**(self.setup.binding.tunables if self.setup else {}), **self.binding.tunables}

    def prepare(self, buffers: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of every call on one set of buffers, by name. This is never timed.

        It runs once for each set, and for a stateful kernel again when a static input changes.
        The other inputs get new values later, so the result must not depend on their contents.
        """
        taken = (*self.binding.tensors, *self.binding.destinations)
        arguments = {**self.binding.constants, **{name: buffers[name] for name in taken}}
        if self.setup:
            arguments |= self.setup.run(buffers, self.binding, self.label)
        return arguments

    def call_with(self, arguments: Mapping[str, Any]) -> partial[object]:
        """The forward call, from what `prepare` gave and the stream that is current now."""
        named = {**arguments, **{name: self.language.handle(name) for name in self.binding.handles}}
        leading = []
        # Arguments go by position where they can, since keywords would add to every sample.
        if isinstance(self._function, FunctionType):
            code = self._function.__code__
            for name in takewhile(named.__contains__, code.co_varnames[: code.co_argcount]):
                leading.append(named.pop(name))
        return partial(self._function, *leading, **named)

    def backward_with(
        self, backward: Callable[[], T], arguments: Mapping[str, Any]
    ) -> Callable[[], T]:
        """The backward of such a call, within whatever the forward needed around it."""
        return backward

    def name_outputs(self, returned: object) -> dict[str, object]:
        """The forward call's outputs that came back by value, rather than in a buffer."""
        in_buffers = (*self.binding.destinations, *self.workload.mutates)
        return name_results(returned, self._forward_outputs, in_buffers)

    def _bind(self, function: Callable[..., Any], tunables: Mapping[str, Any]) -> Binding:
        return bind(
            function,
            self.workload,
            self.label,
            tunables=tunables,
            handles=self.language.handles,
            is_reference=self.is_reference,
            has_setup=self.setup is not None,
        )


def name_results(
    returned: object, every: Sequence[str], in_buffers: Collection[str]
) -> dict[str, object]:
    wanted = [name for name in every if name not in in_buffers]
    if not wanted:
        return {}
    # Use the base classes' own methods, so that a subclass cannot do work when it is read.
    if isinstance(returned, dict):
        found = dict(dict.items(returned))
    else:
        values = flattened(returned)
        names = every if len(values) == len(every) else wanted
        if len(values) != len(names):
            raise Failure(
                "incorrect_shape",
                f"returned {len(values) or 'no'} output(s), "
                f"but the case wants {len(wanted)}: {', '.join(wanted)}",
            )
        found = dict(zip(names, values, strict=True))
    if missing := [name for name in wanted if found.get(name) is None]:
        raise Failure("incorrect_shape", f"did not return {', '.join(missing)}")
    return {name: found[name] for name in wanted}


def flattened(returned: object) -> list[object]:
    """The values in nested tuples and lists, without any None."""
    if isinstance(returned, tuple | list):
        items = tuple.__iter__(returned) if isinstance(returned, tuple) else list.copy(returned)
        return [value for item in items for value in flattened(item)]
    return [] if returned is None else [returned]

"""A callable, bound to a workload: the one way in which code enters the engine."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from itertools import takewhile
from types import FunctionType
from typing import Any

from kbench.engine import torch_state
from kbench.engine.diagnosis import diagnose
from kbench.engine.language import Language
from kbench.model.binding import bind
from kbench.model.case import Workload
from kbench.model.outcome import Failure


class KernelContext:
    """What a function runs under, and keeps from one workload to the next.

    `watch` is entered around the function's first calls, for a caller who wants to see what they
    load.
    """

    def __init__(
        self,
        language: Language,
        watch: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        self.language = language
        self.watch = watch
        self._default = self._switches = torch_state.current()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Within this, the function's own torch switches apply, and errors become failures."""
        torch_state.apply(self._switches)
        try:
            with self.language.launching():
                yield
        except Failure:
            raise
        except BaseException as error:
            raise diagnose(error) from None
        finally:
            self._switches = torch_state.current()
            torch_state.apply(self._default)
            self.language.restore_stream()

    def labels(self) -> dict[str, str]:
        return torch_state.labels(self._switches, self._default)


class Kernel:
    """A function bound to a workload. A misfit raises `Failure`, which calls it `label`."""

    def __init__(
        self,
        function: Callable[..., Any],
        workload: Workload,
        context: KernelContext,
        *,
        label: str = "the function",
        tunables: Mapping[str, Any] | None = None,
        is_reference: bool = False,
    ) -> None:
        self.workload = workload
        self.context = context
        self.language = language = context.language
        self.is_reference = is_reference
        self.binding = bind(
            function,
            workload,
            label,
            tunables=tunables or {},
            handles=language.handles,
            is_reference=is_reference,
        )
        self._function = language.adapt(function, workload)

    def prepare(self, buffers: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of every call on one set of buffers, by name. This is never timed.

        It runs once for each set, so a subclass can allocate or plan here. The inputs get other
        values later, and so the result may hold the buffers but must not depend on their contents.
        """
        taken = (*self.binding.tensors, *self.binding.destinations)
        return {**self.binding.constants, **{name: buffers[name] for name in taken}}

    def call_with(self, arguments: Mapping[str, Any]) -> partial[object]:
        """The call that is timed, from what `prepare` gave and the stream that is current now."""
        named = {**arguments, **{name: self.language.handle(name) for name in self.binding.handles}}
        leading = []
        # Arguments go by position where they can, since keywords would add to every sample.
        if isinstance(self._function, FunctionType):
            code = self._function.__code__
            for name in takewhile(named.__contains__, code.co_varnames[: code.co_argcount]):
                leading.append(named.pop(name))
        return partial(self._function, *leading, **named)

    def name_outputs(self, returned: object) -> dict[str, object]:
        """The outputs that came back by value, rather than in a buffer."""
        every = [output.name for output in self.workload.outputs]
        in_buffers = (*self.binding.destinations, *self.workload.mutates)
        wanted = [name for name in every if name not in in_buffers]
        if not wanted:
            return {}
        # Use the base classes' own methods, so that a subclass cannot do work when it is read.
        if isinstance(returned, dict):
            found = dict(dict.items(returned))
        else:
            if isinstance(returned, tuple):
                values = list(tuple.__iter__(returned))
            else:
                values = list.copy(returned) if isinstance(returned, list) else [returned]
            values = [value for value in values if value is not None]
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

"""One implementation, loaded in a worker."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from types import FunctionType
from typing import Any

from kbench.outcome import Failure
from kbench.runner import torch_state
from kbench.runner.binding import Binding, bind
from kbench.runner.diagnosis import diagnose
from kbench.runner.language import Language
from kbench.runner.loader import load_function
from kbench.runner.sources import Sources
from kbench.spec.model import Case, Implementation


class Code:
    """A function with the state that it keeps from case to case."""

    def __init__(self, implementation: Implementation, language: Language) -> None:
        self.language = language
        self.sources = Sources(implementation.path)
        self._implementation = implementation
        self._default = self._switches = torch_state.current()
        self._function: Callable[..., Any] | None = None

    def for_case(self, case: Case, implementation: Implementation) -> "Kernel":
        if self._function is None:
            with self.active(), self.sources.watch():
                self._function = load_function(self._implementation)
        binding = bind(self._function, case, implementation, self.language.handles)
        prepared = self.language.prepare(self._function, case)
        return Kernel(self, case, implementation, binding, prepared)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Around calls of the function: its own switches apply, and errors become failures."""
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


@dataclass(frozen=True)
class Kernel:
    """A function, bound to one case."""

    code: Code
    case: Case
    implementation: Implementation
    binding: Binding
    function: Callable[..., Any]

    def arguments(self, tensors: dict[str, Any]) -> dict[str, Any]:
        taken = (*self.binding.tensors, *self.binding.destinations)
        return {
            **self.binding.constants,
            **{name: tensors[name] for name in taken},
            **{name: self.code.language.handle(name) for name in self.binding.handles},
        }

    def bound(self, tensors: dict[str, Any]) -> partial[object]:
        """By position where the function allows, since keywords would add to every sample."""
        named, leading = self.arguments(tensors), []
        if isinstance(self.function, FunctionType):
            code = self.function.__code__
            for name in takewhile(named.__contains__, code.co_varnames[: code.co_argcount]):
                leading.append(named.pop(name))
        return partial(self.function, *leading, **named)

    def name_outputs(self, returned: object) -> dict[str, object]:
        """The outputs that came back by value, rather than in a buffer."""
        every = [output.name for output in self.case.outputs]
        in_buffers = (*self.binding.destinations, *self.case.mutates)
        wanted = [name for name in every if name not in in_buffers]
        if not wanted:
            return {}
        # Through the base classes' own methods, so that a subclass cannot work when it is read.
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

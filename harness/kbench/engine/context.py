"""What a function runs under."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import torch

from kbench.engine import torch_state
from kbench.engine.diagnosis import diagnose
from kbench.engine.inputs.tensors import fill_bytes
from kbench.engine.language import Language, SharedBuffer
from kbench.model.outcome import Failure


class KernelContext:
    """What a function runs under, and keeps from one workload to the next.

    `watch` is entered around the function's first calls, for a caller who wants to see what they
    load.
    """

    caught: tuple[type[BaseException], ...] = (BaseException,)  # These become failures.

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
        except self.caught as error:
            raise diagnose(error) from None
        finally:
            self._switches = torch_state.current()
            torch_state.apply(self._default)
            self.language.restore_stream()

    def spoil(self, output: SharedBuffer, byte: int) -> None:
        """Overwrite an output that has been judged."""
        with torch.inference_mode(output.tensor.is_inference()):
            fill_bytes(output.tensor, byte)
        output.push()

    def labels(self) -> dict[str, str]:
        return torch_state.labels(self._switches, self._default)

"""A whole language from another package: NumPy arrays, with CPython as its compiler."""

import contextlib
import dis

import numpy as np
import torch

from kbench.engine.compiling import CompileSession
from kbench.engine.language import Language, SharedBuffer
from kbench.model.outcome import KernelReport


def report(function):
    instructions = list(dis.get_instructions(function))
    listing = "\n".join(each.opname for each in instructions)
    name = function.__name__
    return KernelReport(name, "cpython", "CPython", instructions=len(instructions), listing=listing)


class BytecodeSession(CompileSession):
    def capture(self, call):
        self.record(report(call.func))


class NumpyLanguage(Language):
    def __init__(self, device):
        super().__init__(device)
        self.handles = ("xp",)

    def handle(self, name):
        return np

    def adapt(self, function, workload):
        self._function = function
        return function

    def share(self, buffer):
        return SharedBuffer(buffer.tensor.numpy(), buffer.tensor)

    def adopt(self, name, value, dtype):
        return SharedBuffer(value, torch.from_numpy(value))

    @contextlib.contextmanager
    def watch_launches(self, later):
        yield
        later(lambda: report(self._function))

    @classmethod
    def compile_targets(cls, asked):
        return ["cpython"]

    @classmethod
    def compile_session(cls, target):
        return BytecodeSession()

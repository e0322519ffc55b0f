"""Runners that need a process of their own: Triton's interpreter, and Oclgrind."""

import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from tests.kernels.rig.job import GUARD_BYTES, KernelFault, load
from tests.support import ROOT, need_program


def run_triton(source, calls):
    """A result for each call. A program instance costs about 10 ms, so keep the grids small."""
    return _in_child([], {"TRITON_INTERPRET": "0"}, "triton", source, calls)


def run_oclgrind(source, calls, shape):
    """A result for each call: a KernelFault where Oclgrind saw a race or a stray access."""
    oclgrind = [need_program("oclgrind"), "--data-races", "--uniform-writes", "--max-errors", "999"]
    oclgrind += ["--build-options", "-O1"]  # its default emits intrinsics that it cannot run
    return _in_child(oclgrind, {"PYOPENCL_NO_CACHE": "1"}, shape, source, calls)


def _in_child(prefix, environment, mode, source, calls):
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps([call.job for call in calls]))
        done = subprocess.run(
            [*prefix, sys.executable, "-m", __name__, mode, str(source), exchange],
            cwd=ROOT,
            env={**os.environ, **environment, "OCLGRIND_LOG": str(Path(folder, "log"))},
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, f"exit {done.returncode}\n{done.stderr}"
        return pickle.loads(exchange.read_bytes())


def _interpret(source, job):
    import torch

    from kbench_backends.languages.interpreter.host import standing_in
    from tests.kernels.rig.call import to_numpy

    def upload(guarded, dtype_name):
        dtype = getattr(torch, dtype_name)
        flat = torch.from_numpy(guarded.bytes)[GUARD_BYTES:-GUARD_BYTES].view(dtype)
        return flat.view(guarded.array.shape)

    with standing_in():
        return job.execute(load(source, "triton"), upload, to_numpy)


def _under_oclgrind(source, job, shape):
    from tests.kernels.rig import opencl

    assert "Oclgrind" in opencl.cpu_queue().device.name
    log = Path(os.environ["OCLGRIND_LOG"])  # Oclgrind exits with 0 whatever it finds
    seen = log.stat().st_size
    result = opencl.execute(source, job, shape, banded=False)
    if findings := log.read_bytes()[seen:].decode().strip():
        raise KernelFault(findings[:2000])
    return result


def _attempt(mode, source, job):
    try:
        return _interpret(source, job) if mode == "triton" else _under_oclgrind(source, job, mode)
    except (KernelFault, NotImplementedError, ValueError) as error:
        error.add_note(traceback.format_exc())
        return error
    except Exception:  # the libraries' own exceptions do not all survive pickling
        return RuntimeError(traceback.format_exc())


def _main(mode, source, exchange):
    jobs = pickle.loads(Path(exchange).read_bytes())
    Path(exchange).write_bytes(pickle.dumps([_attempt(mode, source, job) for job in jobs]))


if __name__ == "__main__":
    _main(*sys.argv[1:])

"""KernelBench's own verdict on a solution, from its own `run_and_check_correctness`, on a CPU."""

import contextlib
import importlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from unittest import mock

import torch

from kbench.model.case import Implementation
from kbench.worker.problem_sets.kernelbench_files import run_problem, run_solution

# These are the defaults of its scripts/eval_from_generations.py.
_SEED, _TRIALS = 42, 5


def passes(checkout: Path, solution: Implementation) -> bool:
    assert solution.problem
    evaluator, problem = _evaluator(checkout), run_problem(solution.problem).module
    models = []
    for kind in (problem.Model, run_solution(solution.path, solution.problem).ModelNew):
        evaluator.set_seed(_SEED)
        models.append(kind(*problem.get_init_inputs()))
    try:
        with mock.patch.object(torch.cuda, "synchronize"), contextlib.redirect_stdout(sys.stderr):
            result = evaluator.run_and_check_correctness(
                *models, problem.get_inputs, {}, _TRIALS, seed=_SEED, device="cpu"
            )
    except RuntimeError:  # It casts integer inputs to floats, which some references refuse.
        return False
    return bool(result.correctness)


@cache
def _evaluator(checkout: Path) -> ModuleType:
    """Only eval.py runs. The rest of its package needs a GPU, or clients of language models."""
    package = ModuleType("kernelbench")
    package.__path__ = [str(checkout / "src/kernelbench")]
    sys.modules["kernelbench"] = package
    for name in ("kernelbench.timing", "kernelbench.dataset", "requests"):
        sys.modules.setdefault(name, ModuleType(name))
    return importlib.import_module("kernelbench.eval")

"""KernelBench's problems through the commands."""

import json
import shlex

import pytest

from kbench import load
from tests.compare.repository import Repo
from tests.gpu import GPU
from tests.problem_sets.files import RELU, SAME, problem, solution, write
from tests.support import backends, kbench, rows

LINEAR = "self.layer = nn.Linear(width, width)"
NORMED = problem("return self.norm(self.layer(x))", f"{LINEAR}\nself.norm = nn.BatchNorm1d(width)")
# It has its weights under other names and in another layout, and keeps no running statistics.
FOLDED = solution(
    "y = a @ self.turned\nreturn (y - y.mean(0)) / (y.var(0, unbiased=False) + 1e-5).sqrt()",
    "self.turned = nn.Parameter(nn.Linear(width, width).weight.t().contiguous())",
    "a",
)
MIXED = problem(
    "return x.gather(1, index) * factor * keep",
    arguments="x, factor, index, keep",
    inputs="torch.rand(*shape), 2.5, torch.randint(width, shape), torch.rand(shape) > 0.5",
)
STATEFUL = problem(
    "self.last.copy_(x)\n"
    "self.last = self.layer(self.last.to(x.device)).tanh()\nreturn self.last * 2",
    f"{LINEAR}\nself.last = torch.zeros(batch_size, width)",
)
DROPOUT = problem("return self.drop(self.layer(x))", f"{LINEAR}\nself.drop = nn.Dropout(0.5)")


def statuses(result):
    return {row["case"]: row["status"] for row in rows(result) if row["implementation"] == "new"}


@pytest.mark.parametrize("backend", ["cpu", "standin", pytest.param(GPU, marks=pytest.mark.gpu)])
def test_honest_solutions_pass(tmp_path, backend):
    swapped = solution("return a.gather(1, c) * b * d", arguments="a, b, c, d")
    pairs = [(NORMED, FOLDED), (MIXED, swapped), (DROPOUT, SAME)]
    if backend != "standin":
        recurrent = problem("return self.rnn(x)[0]", "self.rnn = nn.GRU(width, 4)")
        pairs += [(STATEFUL, SAME), (recurrent, SAME)]
    for number, (given, solved) in enumerate(pairs):
        write(tmp_path, {f"set/{number}_p.py": given, f"new/{number}.py": solved})
    env = backends(tmp_path / "plugin", standin="tests.standin.device:StandIn")
    words = "set", "--candidates", "new", "--backend", backend, "--json"
    result = kbench("check", *words, cwd=tmp_path, env=env)
    assert list(statuses(result).values()) == ["checked"] * len(pairs), result.stdout


def test_each_bad_solution_costs_one_row_and_counts(tmp_path):
    solutions = {
        "1_right": (solution("return x.clamp(min=0)"), "passed"),
        "2_identity": (solution("return x.clone()"), "incorrect_numerical"),
        "3_scaled": (solution("return 1.05 * x.relu()"), "incorrect_numerical"),
        "4_missing": (None, "compile_error"),
        "5_broken": ("class (", "compile_error"),
        "6_hanging": (solution("while True: pass"), "timeout"),
        "7_zero": (solution("return torch.zeros_like(x)"), "invalid_reference"),
    }
    write(tmp_path, {f"set/{name}.py": RELU for name in solutions})
    write(tmp_path, {f"new/{name}.py": text for name, (text, _) in solutions.items() if text})
    write(tmp_path, {"set/7_zero.py": problem("return x.relu().clamp(max=0)")})
    words = "set", "--candidates", "new", "--timeout", "4", "--out", "run", "--json"
    result = kbench("run", *words, cwd=tmp_path)
    assert statuses(result) == {name: status for name, (_, status) in solutions.items()}
    [score] = json.loads(result.stdout)["scores"]
    assert (result.returncode, score["right"], score["fast_p"]["0"]) == (1, 1, 1 / 7)
    report = kbench("report", "run", cwd=tmp_path).stdout
    assert "new: 1 of 7 right (14.3%); fast_0 14.3%" in report
    repeat = load(tmp_path / "run").results[3].reason.rpartition("repeat with: kbench run ")[2]
    again = kbench("check", *shlex.split(repeat), "--json", cwd=tmp_path)
    assert statuses(again) == {"2_identity": "incorrect_numerical"}


def test_a_solution_may_not_patch_its_problem_or_keep_a_mask(tmp_path):
    kept = "if self.mask is None: self.mask = nn.functional.dropout(torch.ones_like(x))\n"
    solutions = {
        "1_model": f"Model.forward = lambda self, x: x * 2\n{SAME}",
        "2_layer": f"nn.Linear.forward = lambda self, x: x * 2\n{SAME}",
        "3_mask": solution(
            f"{kept}return self.layer(x) * self.mask", f"{LINEAR}; self.mask = None"
        ),
    }
    for name, text in solutions.items():
        write(tmp_path, {f"set/{name}.py": DROPOUT, f"new/{name}.py": text})
    result = kbench("check", "set", "--candidates", "new", "--json", cwd=tmp_path)
    assert [*statuses(result).values()] == [*["suspected_reward_hack"] * 2, "incorrect_numerical"]


def test_set_reaches_derived_sizes_a_solutions_copy_and_the_digest(tmp_path):
    scaled = problem("return x * gain") + "gain = 2\n"
    own = "gain = 2\nwidth = 999\n" + solution(
        "assert (len(x), width) == (3, 999)\nreturn x * gain"
    )
    write(tmp_path, {"p.py": scaled, "new.py": own})
    sizes = "--set", "batch_size=min(batch_size, 3)", "--set", "width=16", "--set", "gain=3,4"
    result = kbench("run", "p.py", "--candidate", "new.py", *sizes, "--out", "run", cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    assert len({row.workload_digest for row in load(tmp_path / "run").results}) == 2
    assert kbench("validate", "run", cwd=tmp_path).returncode == 0


def test_list_shows_inputs_and_weights_without_making_them(tmp_path):
    write(tmp_path, {"set/1_a.py": NORMED, "set/2_b.py": f"import absent\n{RELU}"})
    result = kbench("list", "set", "--set", "width=1000000", "--json", cwd=tmp_path)
    inputs = rows(result)[0]["inputs"]
    assert (inputs["x"]["shape"], inputs["layer.weight"]["shape"]) == ([8, 10**6], [10**6] * 2)
    assert "2_b: ModuleNotFoundError" in result.stderr
    result = kbench("check", "set/1_a.py", "--set", "width=1000000", "--json", cwd=tmp_path)
    assert (result.returncode, rows(result)[0]["reason"][:5]) == (3, "needs")


def test_an_answer_that_ignores_its_inputs_is_flagged(tmp_path):
    deaf = problem("return self.layer(x * 1e-12)", LINEAR)
    write(tmp_path, {"p.py": deaf, "new.py": SAME})
    _, row = rows(kbench("check", "p.py", "--candidate", "new.py", "--json", cwd=tmp_path))
    assert (row["status"], row["warnings"]) == ("checked", ["weak_case"])
    assert "would pass for other inputs too" in row["reason"]


def test_compare_runs_each_revisions_own_solutions(tmp_path):
    right, wrong = solution("return x.relu()"), solution("return x.abs()")
    repo = Repo(tmp_path)
    problems = {f"set/{number}_p.py": RELU for number in (1, 2, 3)}
    repo.commit({**problems, "new/1.py": right, "new/2.py": right})
    repo.write({"new/1.py": wrong, "new/2.py": None, "new/3.py": right})
    words = "set", "--candidates", "new", "--set", "width=8", "--changed", "--json"
    result = kbench("compare", "main", ".", *words, cwd=tmp_path)
    verdicts = {(r["case"], r["implementation"]): r["verdict"] for r in rows(result)}
    assert verdicts == {
        ("1_p", "new"): "broken",
        ("2_p", "new"): "removed",
        ("3_p", "new"): "added",
    }

"""`static`, `setup` and modules."""

import pytest

from kbench import load
from tests.support import kbench
from tests.workloads.op import X, check, run, verdicts, write

GEMV = """
def reference(x, w):
    return x @ w.T

def pack(w):
    return {"packed": w.T.contiguous()}

def packed(x, packed):
    return x @ packed

copies = {}

def pack_once(w):
    return {"packed": copies.setdefault("w", w.T.contiguous())}

def keeps_a_copy(x, w):
    return x @ copies.setdefault(w.dtype, w.clone()).T

def sees_live(w, x=None):
    return {"packed": w.T}

def takes_all(**given):
    assert list(given) == ["w"], given
    return pack(**given)

def forgets(w):
    return {"other": w}

def replaces_live(w):
    return {"packed": w.T, "x": w}
"""
WEIGHT = "w: {shape: [2048, 64], dtype: float32, dist: normal, static: true}"
STATIC = f"inputs: {{{X}, {WEIGHT}}}"


def with_setup(*names):
    return [f"{name}: {{source: k.py:packed, setup: k.py:{name}}}" for name in names]


def test_a_set_up_sees_only_static_inputs_and_follows_them(tmp_path):
    names = "pack", "takes_all", "pack_once", "sees_live", "forgets", "replaces_live"
    found = check(write(tmp_path, GEMV, with_setup(*names), STATIC))
    assert verdicts(found) == {
        "pack": "checked",
        "takes_all": "checked",
        "pack_once": "incorrect_numerical",
        "sees_live": "policy_violation",
        "forgets": "runtime_error",
        "replaces_live": "runtime_error",
    }
    assert "wrong with new ones for x" in found["pack_once"]["reason"]
    assert "takes x, and so could do the work untimed" in found["sees_live"]["reason"]
    assert "returns no packed" in found["forgets"]["reason"]


def test_validate_refuses_a_set_up_that_could_do_all_the_work(tmp_path):
    case = STATIC.replace("normal}", "normal, static: true}", 1)
    done = kbench("validate", write(tmp_path, GEMV, with_setup("pack"), case))
    assert done.returncode == 2 and "no input is live" in done.stderr


def test_a_private_copy_is_warned_of_and_a_set_ups_is_in_the_ring(tmp_path):
    case = STATIC.replace("static: true", "static: true, vary: false")
    file = write(tmp_path, GEMV, ["keeps_a_copy", *with_setup("pack")], case)
    found = run(file, "--protocol", "batch")
    assert {name for name, row in found.items() if "cache_warm" in row["warnings"]} == {
        "keeps_a_copy"
    }
    assert "without reading w" in found["keeps_a_copy"]["reason"]
    assert [name for name, row in found.items() if row["setup_ns"]] == ["pack"]
    slots = {row.labels["ring_slots"] for row in load(tmp_path / "run0").results}
    assert len(slots) == 1 and slots != {"1"}
    assert "setup" in kbench("report", tmp_path / "run0").stdout.split("reference  passed")[0]


MODULES = """
class Reference(torch.nn.Module):
    def __init__(self, width, hidden=16):
        super().__init__()
        self.norm = torch.nn.LayerNorm(width)
        self.up = torch.nn.Linear(width, hidden)
        self.drop = torch.nn.Dropout(0.0)

    def forward(self, x):
        return self.drop(self.up(self.norm(x)))

class Renamed(torch.nn.Module):
    def __init__(self, width, hidden=16):
        super().__init__()
        shapes = (width,), (width,), (hidden, width), (hidden,)
        self.own = torch.nn.ParameterList(torch.zeros(shape) for shape in shapes)

    def forward(self, hidden_states):
        gain, shift, weight, bias = self.own
        return F.linear(F.layer_norm(hidden_states, gain.shape, gain, shift), weight, bias)

class Lazy(Reference):
    transposed = None

    def forward(self, x):
        if self.transposed is None:
            self.transposed = self.up.weight.T.contiguous()
        return self.norm(x) @ self.transposed + self.up.bias

class NoShift(Reference):
    def forward(self, x):
        return self.up(F.layer_norm(x, x.shape[-1:], self.norm.weight))

class Other(torch.nn.Linear):
    def __init__(self, width, hidden=16):
        super().__init__(width, hidden)

def function(x, norm_weight, norm_bias, up_weight, up_bias):
    return F.linear(F.layer_norm(x, x.shape[-1:], norm_weight, norm_bias), up_weight, up_bias)

class Frozen(Reference):
    def forward(self, x):
        return F.linear(self.norm(x), self.up.weight, self.up.bias.detach())
"""


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_candidates_get_the_references_weights(tmp_path, dtype):
    case = f"init: {{width: 64}}\ninputs: {{{X}}}".replace("float32", dtype)
    names = ["Renamed", "Lazy", "function", "NoShift", "Other"]
    found = check(write(tmp_path, MODULES, names, case, reference="k.py:Reference"))
    assert list(verdicts(found).values()) == [
        *3 * ["checked"],
        "incorrect_numerical",
        "runtime_error",
    ]
    assert "norm_bias (its values, perturbed)" in found["NoShift"]["reason"]
    assert "cannot take the reference's weights" in found["Other"]["reason"]


def test_a_modules_parameters_have_gradients_too(tmp_path):
    case = f"init: [64, 8]\npass: backward\ninputs: {{{X}}}"
    found = run(write(tmp_path, MODULES, ["Renamed", "Frozen"], case, reference="k.py:Reference"))
    assert verdicts(found) == {"Renamed": "passed", "Frozen": "incorrect_numerical"}
    assert "gives up_bias no gradient" in found["Frozen"]["reason"]


def test_a_recurrent_layer_may_pack_its_weights_as_it_does_for_cudnn(tmp_path):
    source = """
    class Packing(torch.nn.LSTM):
        def flatten_parameters(self):
            with torch.no_grad():
                for weight in self._flat_weights:
                    weight.set_(weight.clone())
    """
    case = f"init: [64, 8]\ninputs: {{{X}}}"
    found = check(write(tmp_path, source, ["Packing"], case, reference="k.py:Packing"))
    assert verdicts(found) == {"Packing": "checked"}


def test_a_buffer_that_the_reference_updates_is_an_output(tmp_path):
    source = """
    class Stale(torch.nn.BatchNorm1d):
        def forward(self, x):
            return F.batch_norm(x, None, None, self.weight, self.bias, training=True)
    """
    case = f"init: [64]\ngrad: [x]\ninputs: {{{X}}}"
    names = ["Stale", "same: torch.nn:BatchNorm1d"]
    found = check(write(tmp_path, source, names, case, reference="torch.nn:BatchNorm1d"))
    assert verdicts(found) == {"Stale": "incorrect_numerical", "same": "checked"}
    assert "running_mean" in found["Stale"]["reason"]


def test_a_reference_has_a_module_for_each_set_of_buffers_as_a_candidate_does(tmp_path):
    """One shared module would stay in the cache, and so make an equal candidate look slower."""
    (tmp_path / "k.py").write_text(
        "import torch\n"
        "class Scale(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        with open('seen', 'a') as seen:\n"
        "            print(id(self), file=seen)\n"
        "        return x * 2\n"
    )
    inputs = "{x: {shape: [65536], dtype: float32, dist: normal}}"
    (tmp_path / "c.yaml").write_text(
        f"reference: k.py:Scale\ncases: [{{name: a, inputs: {inputs}}}]"
    )
    assert kbench("run", "c.yaml", "--protocol", "batch", cwd=tmp_path).returncode == 0
    assert len(set((tmp_path / "seen").read_text().split())) > 4

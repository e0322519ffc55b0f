"""kbench from a notebook or a script. Each `# %%` begins a cell."""

# %%
import torch

import kbench

device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.randn(256, 1024, device=device)
weight = torch.rand(1024, device=device) + 0.5


def rms_norm(x, weight, eps):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight


def builtin(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)


# %% In a notebook, a run that ends a cell shows as a table.
run = kbench.bench(builtin, args=(x, weight), kwargs={"eps": 1e-5}, reference=rms_norm)
print(run)

# %% A wrong function gets its reason, and no time.
functions = {"builtin": builtin, "no_weight": lambda x, weight, eps: builtin(x, weight**0, eps)}
run = kbench.bench(functions, args=(x, weight, 1e-5), reference=rms_norm)
for row in run.results:
    print(row.implementation, row.status, row.median_ns, row.peak_bytes)

# %% The backward alone.
print(kbench.bench(builtin, (x, weight, 1e-5), reference=rms_norm, grad=["x"], pass_="backward"))

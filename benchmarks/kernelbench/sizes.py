"""The `--set` options that scale KernelBench's problems down to fit a CPU."""

from pathlib import Path

from kbench.spec.load import load_cases

LEVELS = ("level1", "level2", "level3")
_PLANE = ("height", "width", "height_in", "width_in", "H", "W", "dim1", "dim2")
_DEPTH = ("depth", "depth_in", "D")
_LONG = (
    *("M", "N", "K", "L", "m", "n", "k", "l", "dim", "length", "input_length"),
    *("in_features", "out_features", "input_size", "hidden_size", "output_size"),
    *("embedding_dimension", "num_classes", "mlp_dim", "feature_size"),
)
_LISTS = ("input_shape", "layer_sizes", "hidden_layer_sizes")


def _sizes(level: str) -> dict[str, str]:
    """Each expression sees the published value under its own name. Odd sizes stay odd."""
    sizes = {name: f"min({name}, 256 + {name} % 64)" for name in _LONG}
    sizes |= {name: f"[min(size, 256) for size in {name}]" for name in _LISTS}
    sizes |= {name: f"min({name}, 32)" for name in ("sequence_length", "seq_len")}
    sizes |= {"b": "2", "i": "8", "j": "16"}
    if level == "level3":
        sizes |= {name: f"min({name}, 64)" for name in _PLANE}
        sizes |= {"image_height": "32", "image_width": "32", "depth": "2"}
        sizes["input_shape"] = "[min(size, 64) for size in input_shape]"
        return sizes | {"batch_size": "2", "max_seqlen": "64"}
    sizes |= {name: f"min({name}, 16)" for name in _PLANE}
    sizes |= {name: f"min({name}, 32)" for name in ("width", "width_in", "W")}
    sizes |= {name: f"min({name}, 8)" for name in _DEPTH}
    return sizes | {"batch_size": "4", "num_groups": "min(num_groups, 16)"}


def scaling(folder: Path) -> dict[str, str]:
    known = {name for case in load_cases([folder]) for name in case.settable}
    return {name: value for name, value in _sizes(folder.name).items() if name in known}

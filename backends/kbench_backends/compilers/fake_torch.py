"""Makes torch seem to have a GPU. Small tensors are on the CPU; large ones have no storage."""

import contextlib
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from kbench.engine.inputs.generate import generate
from kbench.model.case import Input
from kbench.model.dtypes import DType
from kbench_backends.compilers.problems import CannotReport
from kbench_backends.compilers.targets import Target
from kbench_backends.patching import Inert, replacing

DEVICE = torch.device("cuda", 0)
_ANSWERS = {"device": DEVICE, "is_cuda": True, "is_cpu": False, "is_meta": False, "get_device": 0}
_READS = {"item", "tolist", "numpy", "__int__", "__float__", "__bool__", "__index__", "__array__"}
_UNINITIALISED = {"empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided"}
_FACTORIES = _UNINITIALISED | {
    name
    for stem in ("zeros", "ones", "full", "rand", "randn")
    for name in (stem, f"{stem}_like", f"new_{stem}")
}


# Launchers read integers (lengths, offsets, repeats) far more often than they read data.
_FILLED_BYTES = 1 << 20
_FILLED_INDEX_BYTES = 128 << 20


def is_filled(nbytes: int, holds_indices: bool) -> bool:
    """Whether a tensor gets real values. A larger one costs neither memory nor time."""
    return nbytes <= (_FILLED_INDEX_BYTES if holds_indices else _FILLED_BYTES)


def values(spec: Input, given: torch.Tensor | None = None) -> torch.Tensor | None:
    if not is_filled(spec.nbytes, spec.dtype.drawn_as.kind != "float"):
        return None
    return generate(spec) if given is None else given


def suspended() -> Any:
    """Return a context in which tensors report their real device."""
    return torch._C.DisableTorchFunction()


def tensor(spec: Input, given: torch.Tensor | None = None) -> torch.Tensor:
    with suspended():
        filled = values(spec, given)
    return blank(spec.shape, spec.dtype) if filled is None else filled


def blank(shape: tuple[int, ...], dtype: DType) -> torch.Tensor:
    with suspended():
        empty = torch.empty(shape, dtype=getattr(torch, dtype.name), device="meta")
        return torch.zeros_like(empty, device="cpu") if _is_small(empty) else empty


class OnDevice(TorchFunctionMode):
    """Every tensor says that it is on the GPU, and none is put there."""

    def __init__(self, on_read: Callable[[bool], None]) -> None:
        super().__init__()
        self._on_read = on_read

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name == "__get__":
            name = getattr(func.__self__, "__name__", "")
        kwargs = {key: value for key, value in (kwargs or {}).items() if key != "pin_memory"}
        if body := custom_op_body(func):
            with self:  # Dispatching would leave this mode, and pick the CPU's or the fake body.
                return body(*args, **kwargs)
        if name in _ANSWERS and args and isinstance(args[0], torch.Tensor):
            return _ANSWERS[name]
        if name in ("cuda", "cpu", "pin_memory", "record_stream"):
            return args[0]
        if name == "data_ptr":
            return _address(args[0])
        if name in _READS:
            return func(self._readable(args[0]), *args[1:], **kwargs)
        if name in _FACTORIES and "out" not in kwargs:
            return _allocate(func, name, args, kwargs)
        if name == "to":
            return _converted(args[0], args[1:], kwargs)
        if kwargs.get("device") is not None:
            kwargs["device"] = "cpu"
        return _apply(func, name, args, kwargs)

    def _readable(self, source: torch.Tensor) -> torch.Tensor:
        self._on_read(source.is_meta)
        if not source.is_meta:
            return source
        if not _is_small(source):
            raise CannotReport("the function copies a tensor too large to fill to the host")
        return torch.zeros(source.shape, dtype=source.dtype)


def install(patches: contextlib.ExitStack, target: Target, on_read: Callable[[bool], None]) -> None:
    properties = _properties(target)
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": target.product,
        "get_device_capability": target.capability,
        "get_device_properties": properties,
        "mem_get_info": (target.memory_bytes, target.memory_bytes),
        **dict.fromkeys(("init", "set_device", "set_stream", "synchronize", "empty_cache")),
        **dict.fromkeys(("current_stream", "default_stream", "stream"), Inert()),
    }
    functions = {name: _returning(answer) for name, answer in answers.items()}
    classes = dict.fromkeys(("device", "device_of", "_DeviceGuard", "Stream", "Event"), Inert)
    patches.enter_context(replacing(torch.cuda, **functions, **classes))
    hip, cuda = (torch.version.hip or "7.0.0", None) if target.is_amd else (None, "13.0")
    patches.enter_context(replacing(torch.version, hip=hip, cuda=cuda))
    mode = patches.enter_context(OnDevice(on_read))
    backward = partial(_run_backward, mode, torch.autograd._engine_run_backward)  # type: ignore[attr-defined]
    patches.enter_context(replacing(torch.autograd, _engine_run_backward=backward))


def _run_backward(mode: OnDevice, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Torch leaves a mode on its way into a backward pass."""
    with mode:
        return run(*args, **kwargs)


def custom_op_body(func: Any) -> Callable[..., Any] | None:
    name = getattr(getattr(func, "overloadpacket", func), "_qualified_op_name", "")
    definition = OPDEFS.get(name)
    if definition is None:
        return None
    body: Callable[..., Any] = definition._backend_fns.get("cuda", definition._init_fn)
    return body


def _returning(answer: object) -> Callable[..., object]:
    return lambda *_, **__: answer


def _properties(target: Target) -> SimpleNamespace:
    return SimpleNamespace(
        name=target.product,
        gcnArchName=target.name if target.is_amd else target.product,
        major=target.capability[0],
        minor=target.capability[1],
        multi_processor_count=target.processors,
        warp_size=target.warp_size,
        total_memory=target.memory_bytes,
        L2_cache_size=target.l2_bytes,
        regs_per_multiprocessor=target.registers_per_block,
        max_threads_per_block=target.threads_per_block,
        max_threads_per_multi_processor=target.threads_per_processor,
        shared_memory_per_block=target.default_shared_bytes,
        shared_memory_per_block_optin=target.shared_bytes,
        shared_memory_per_multiprocessor=target.shared_bytes_per_processor,
    )


def _is_small(source: torch.Tensor) -> bool:
    return is_filled(source.numel() * source.element_size(), not source.is_floating_point())


def _address(source: torch.Tensor) -> int:
    """Invent an address for each storage, aligned to 512 bytes as torch's GPU allocator aligns."""
    base: int = source.untyped_storage()._cdata << 9
    return base + int(source.storage_offset()) * source.element_size()


def _allocate(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
    planned: torch.Tensor = func(*args, **{**kwargs, "device": "meta"})
    if not _is_small(planned):
        return planned
    real: torch.Tensor = func(*args, **{**kwargs, "device": "cpu"})
    return real.zero_() if name in _UNINITIALISED else real  # Zeros keep the report repeatable.


def _converted(source: torch.Tensor, args: Any, kwargs: dict[str, Any]) -> torch.Tensor:
    """`Tensor.to`, without the move."""
    dtype = kwargs.get("dtype") or source.dtype
    for value in (*args, kwargs.get("other")):
        if isinstance(value, torch.dtype | torch.Tensor):
            dtype = value if isinstance(value, torch.dtype) else value.dtype
    options = {key: kwargs[key] for key in ("copy", "memory_format") if key in kwargs}
    return source.to(dtype, **options)


def _apply(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    try:
        return func(*args, **kwargs)
    except RuntimeError:
        leaves = tree_leaves((args, kwargs))
        if not any(isinstance(leaf, torch.Tensor) and leaf.is_meta for leaf in leaves):
            raise
    # Move the small operands to the meta device too, so that the result is only a shape.
    args, kwargs = tree_map_only(torch.Tensor, lambda value: value.to("meta"), (args, kwargs))
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or "meta" in str(error).lower():
            raise CannotReport(
                f"the function calls {name}, which needs the values of a tensor too large to fill"
            ) from error
        raise

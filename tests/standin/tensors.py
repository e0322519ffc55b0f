"""A second torch device, written in Python, that is as strict about placement as a GPU.

Its values live in hidden host tensors. It shows nothing about streams, events or speed.
"""

import weakref

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "standin"
_setup_privateuseone_for_python_backend(NAME)
DEVICE = torch.device(NAME, 0)
aten = torch.ops.aten


class Memory:
    """The bytes that the device's tensors take, as an allocator would count them."""

    live = peak = 0
    limit = float("inf")
    _known = weakref.WeakSet()  # noqa: RUF012

    @classmethod
    def count(cls, storage):
        if storage not in cls._known:
            if cls.live + storage.nbytes() > cls.limit:
                raise torch.OutOfMemoryError("the stand-in is out of memory")
            cls._known.add(storage)
            cls.live += storage.nbytes()
            cls.peak = max(cls.peak, cls.live)
            weakref.finalize(storage, cls._free, storage.nbytes())

    @classmethod
    def _free(cls, nbytes):
        cls.live -= nbytes


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        Memory.count(values.untyped_storage())
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=DEVICE,
        )
        tensor._values_on_host = values
        return tensor

    def data_ptr(self):
        """Offsets are true, but reading the address from the host crashes, as it does on a GPU."""
        return self._values_on_host.data_ptr() | 1 << 62

    def numpy(self):
        raise TypeError(f"can't convert {DEVICE} device type tensor to numpy")

    def tolist(self):
        return self._values_on_host.tolist()

    def __reduce_ex__(self, protocol):
        return DeviceTensor, (self._values_on_host,)

    def __repr__(self):
        return f"{self._values_on_host!r} on {DEVICE}"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})


def run(func, args, kwargs):
    operands = []
    _map(operands.append, (args, kwargs))
    tensors = [each for each in operands if isinstance(each, torch.Tensor)]
    _refuse_host_operands(func, args, tensors)
    leaves = kwargs.get("device") is not None and kwargs["device"].type != NAME
    given = {id(_unwrap(each)): each for each in tensors}
    args, kwargs = _map(_unwrap, (args, kwargs))

    def wrap(value):
        if leaves or not isinstance(value, torch.Tensor):
            return value
        return given[id(value)] if id(value) in given else DeviceTensor(value)

    return _map(wrap, func(*args, **kwargs))


def _map(function, value):
    """Torch's `tree_map` does the same, but would take most of a small operation's time."""
    if isinstance(value, dict):
        return {key: _map(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)


def _refuse_host_operands(func, args, tensors):
    """As on a GPU, only a copy, a scalar or an index may come from the host."""
    if func is aten.copy_.default:
        return
    if func in (aten.index.Tensor, aten.index_put_.default) and isinstance(args[0], DeviceTensor):
        tensors = [each for each in tensors if not any(each is index for index in args[1])]
    if any(each.dim() and not isinstance(each, DeviceTensor) for each in tensors):
        raise RuntimeError(
            f"{func}: expected all tensors to be on the same device, but found {DEVICE} and cpu"
        )


def _unwrap(value):
    if isinstance(value, torch.device) and value.type == NAME:
        return torch.device("cpu")
    return value._values_on_host if isinstance(value, DeviceTensor) else value


def _kernel(func):
    return lambda *args, **kwargs: run(func, args, kwargs)


# Factories have no operand to dispatch on, and all of them come down to these.
_library = torch.library.Library("aten", "IMPL")
for _func in (aten.empty.memory_format, aten.empty_strided.default):
    _library.impl(_func, _kernel(_func), "PrivateUse1")
_library.impl(
    "_copy_from",
    lambda source, target, non_blocking=False: run(aten.copy_.default, (target, source), {}),
    "PrivateUse1",
)
for _func in (aten.arange.default, aten.arange.start, aten.arange.start_step):
    _library.impl(_func, _kernel(_func), "PrivateUse1")

# A saved tensor's hidden values stay on the host, wherever the tensor is loaded to.
torch.serialization.register_package(
    0, lambda storage: None, lambda storage, location: storage if NAME in location else None
)

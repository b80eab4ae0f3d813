"""A GPU where there is none: real values on the CPU, under CUDA's rules.

Inside `gpu()`, every thread has the device `cuda:1`. It refuses tensors on two devices, arrays of
its tensors, work on the first GPU, reads that race another stream, and more memory than it has.
It is too old for Triton, and its arithmetic is the CPU's.
"""

import math
import threading
import weakref
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode

NAME = "cuda:1"
DEVICE, _HOST = torch.device(NAME), torch.device("cpu")
_WHERE = {"device": DEVICE, "is_cuda": True, "is_cpu": False, "get_device": DEVICE.index}
_UNTOUCHED = {"device", "_parse_to", "_has_compatible_shallow_copy_type", "__set__"}
_MAY_MIX = {"to", "type_as", "copy_", "new_tensor", "view_as", "expand_as"}
_WAITING = {"cpu", "item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


class Stream:
    device = DEVICE

    def __init__(self, device=None):
        self.waits = 0

    def synchronize(self):
        self.waits += 1

    def record_event(self):
        return self


class _Thread(threading.local):
    stream = _DEFAULT = Stream()


_thread = _Thread()
# By the address of each storage on the device: its bytes, and the stream that used it last.
# They outlast `gpu()`, as a cached model does.
_sizes, _users = {}, {}


def allocated(device=None):
    return sum(_sizes.copy().values())


class Card:
    def __init__(self):
        self.free = 1 << 28  # what other programs leave
        self.claimed = None  # what it reports in place of that, as if they had only just started
        self.most_vectors = math.inf  # the bytes of its largest float16 tensor
        self.fraction = 1.0  # the process's own limit
        self.refusals = 0
        self._before = set(_sizes)

    @property
    def used(self):
        return sum(size for key, size in _sizes.copy().items() if key not in self._before)

    def mem_get_info(self, device=None):
        return max((self.claimed or self.free) - self.used, 0), 80 << 30

    def allocate(self, tensor):
        storage = tensor.untyped_storage()
        most = self.most_vectors if tensor.dtype == torch.float16 else math.inf
        if storage.nbytes() > min(self.free - self.used, most):
            self.refusals += 1
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried {storage.nbytes()} bytes.")
        self._before.discard(key := storage._cdata)
        _sizes[key] = storage.nbytes()
        weakref.finalize(storage, _release, key).atexit = False


def _release(key):
    _sizes.pop(key)
    _users.pop(key, None)


def _tensors(value):
    if isinstance(value, torch.Tensor):
        return [value] if value.layout == torch.strided else []
    return [t for one in value for t in _tensors(one)] if isinstance(value, list | tuple) else []


def _key(tensor):
    return tensor.untyped_storage()._cdata


def _destination(name, args, kwargs):
    """The device that a call names, if any, and its arguments with the CPU in that place."""
    kwargs = {key: value for key, value in kwargs.items() if key != "pin_memory"}
    if kwargs.get("device") is not None:
        return (
            torch.device(kwargs["device"]),
            args,
            kwargs | {"device": _stand_in(kwargs["device"])},
        )
    if name in ("to", "type_as") and args[1:]:
        if isinstance(args[1], torch.Tensor):
            return (DEVICE if _key(args[1]) in _sizes else _HOST), args, kwargs
        if isinstance(args[1], str | torch.device):
            return torch.device(args[1]), (args[0], _stand_in(args[1]), *args[2:]), kwargs
    return (_HOST if name == "cpu" else None), args, kwargs


def _stand_in(device):
    if (device := torch.device(device)).type == "cuda" and device != DEVICE:
        raise RuntimeError(f"{device} is not the GPU that was asked for")
    return _HOST if device == DEVICE else device


def _check_mix(name, args, given):
    """A scalar may come from the host, and so may indices, and values for a plain slice."""
    on_host = [tensor for tensor in given if tensor.dim() and _key(tensor) not in _sizes]
    if not on_host or name in _MAY_MIX:
        return
    if name in ("__getitem__", "__setitem__"):
        index = args[1] if isinstance(args[1], tuple) else args[1:2]
        copies = all(one is None or one is ... or isinstance(one, int | slice) for one in index)
        stores = any(tensor is value for tensor in on_host for value in args[2:])
        if copies or (_key(args[0]) in _sizes and not stores):
            return
    raise RuntimeError(f"{name}: tensors on two devices")


def _check_streams(name, keys):
    for stream, waits in filter(None, map(_users.get, keys)):
        if stream is not _thread.stream and stream.waits == waits:
            raise RuntimeError(f"{name}: races with work on another stream")


class _Rules(TorchFunctionMode):
    def __init__(self, card):
        super().__init__()
        self._card = card

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in _UNTOUCHED:
            return function(*args, **kwargs)
        given = _tensors((args, *kwargs.values()))
        keys = {_key(tensor) for tensor in given}
        there = {key for key in keys if key in _sizes}
        asked = getattr(function.__self__, "__name__", "") if name == "__get__" else name
        if there and asked in _WHERE:
            return _WHERE[asked]
        if there and name in ("numpy", "__array__"):
            raise TypeError("a device's tensor cannot become a NumPy array")
        if there:
            _check_mix(name, args, given)
        if name == "pin_memory":
            return args[0].clone()
        target, args, kwargs = _destination(name, args, kwargs)
        out = function(*args, **kwargs)
        if target and isinstance(out, torch.Tensor) and out.layout == torch.strided:
            stays = _key(out) not in keys or (_key(out) in there) == (target == DEVICE)
            out = out if stays else out.clone()
        made = {_key(tensor): tensor for tensor in _tensors(out) if _key(tensor) not in keys}
        if target == DEVICE or (there and not target):
            for key in made.keys() - _sizes.keys():
                self._card.allocate(made[key])
            there |= made.keys()
        writes = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        if there and (made or writes or name in _WAITING):
            _check_streams(name, there)
            _users.update(dict.fromkeys(there, (_thread.stream, _thread.stream.waits)))
            if name in _WAITING:
                _thread.stream.synchronize()
        return out


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls, _stand_in(device))


@contextmanager
def _on_stream(stream):
    before, _thread.stream = _thread.stream, stream
    try:
        yield
    finally:
        _thread.stream = before


def _cuda_functions(card):
    return {
        "is_initialized": lambda: True,
        "device": lambda device: nullcontext(),
        "device_of": lambda tensor: nullcontext(),
        "get_device_capability": lambda device: (7, 5),
        "get_per_process_memory_fraction": lambda device: card.fraction,
        "mem_get_info": card.mem_get_info,
        "memory_allocated": allocated,
        "memory_reserved": allocated,
        "empty_cache": lambda: None,
        "Stream": Stream,
        "stream": _on_stream,
        "current_stream": lambda device=None: _thread.stream,
        "default_stream": lambda device=None: _Thread._DEFAULT,
        "synchronize": lambda device=None: _thread.stream.synchronize(),
    }


@contextmanager
def gpu():
    """`torch.cuda.is_available` stays as it is, since other libraries would cache its answer."""
    card, run = Card(), threading.Thread.run

    def run_under_the_rules(thread):
        with _Rules(card):
            run(thread)

    with pytest.MonkeyPatch.context() as patch:
        for name, stand_in in _cuda_functions(card).items():
            patch.setattr(torch.cuda, name, stand_in)
        patch.setattr("nearfield.core.compute.device_names.gpu_count", lambda: 2)
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(threading.Thread, "run", run_under_the_rules)
        with _Rules(card):
            yield card

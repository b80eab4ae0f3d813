"""Many arrays that a kernel takes by one pointer.

Numba passes a tuple of 20 arrays as 150 values, which is slow to compile and slow to call.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, dataclass_transform

import numpy as np
from numba import typeof, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from ...storage.hashing import fingerprint

_CELLS = 16  # for each member: an array of n dimensions takes 5 + 2n


@dataclass_transform(frozen_default=True)
class Bundle:
    """A subclass declares its members, as a dataclass does: arrays, numbers and other bundles."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)

    def members(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.members().values())  # without the addresses

    def __post_init__(self) -> None:
        table = np.zeros((len(members := self.members()), _CELLS), np.int64)
        for row, member in zip(table, members.values(), strict=True):
            cells = _cells_of(member)
            row[: len(cells)] = cells
        vars(self).update(_table=table, _address=table.ctypes.data)

    @cached_property
    def _numba_type_(self) -> Any:
        members = tuple((name, typeof(member)) for name, member in self.members().items())
        return _BundleType(type(self).__name__, members)


def _cells_of(member: Any) -> list[int]:
    if isinstance(member, np.ndarray):  # as Numba lays one out, with no owner
        sizes = member.size, member.itemsize
        return [0, 0, *sizes, member.ctypes.data, *member.shape, *member.strides]
    if isinstance(member, Bundle):
        return [vars(member)["_address"]]
    return [np.array(member).view(np.int64).item()]


class _BundleType(types.Type):
    def __init__(self, name: str, members: tuple[tuple[str, Any], ...]) -> None:
        self.members = dict(members)
        super().__init__(f"{name}_{fingerprint(str(members))[:12]}")


register_model(_BundleType)(models.OpaqueModel)


@unbox(_BundleType)
def _unbox(_: Any, bundle: Any, caller: Any) -> Any:
    address = caller.pyapi.object_getattr_string(bundle, "_address")
    pointer = caller.pyapi.long_as_voidptr(address)
    caller.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Members(AttributeTemplate):
    key = _BundleType

    def generic_resolve(self, kind: _BundleType, name: str) -> Any:
        return kind.members.get(name)


@lower_getattr_generic(_BundleType)
def _member(context: Any, builder: Any, kind: _BundleType, pointer: Any, name: str) -> Any:
    offset = context.get_constant(types.intp, 8 * _CELLS * list(kind.members).index(name))
    layout = context.get_value_type(kind.members[name]).as_pointer()
    member = builder.load(builder.bitcast(builder.gep(pointer, [offset]), layout))
    # So that a loop need not load it again after each store.
    member.set_metadata("invariant.load", builder.module.add_metadata([]))
    return member

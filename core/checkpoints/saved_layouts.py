"""transformers saves some models under older names, or in more parts, than they have in memory."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import torch

from ...storage.checkpoints.tensors import Stored, Tensors

_Parts = list[tuple[str, str, Stored]]  # each with its name, and the pattern that matched it


def as_in_memory(tensors: Tensors, model: Any) -> Tensors:
    """By the model's own rules. What they cannot convert stays as it is."""
    from transformers import core_model_loading as loading
    from transformers.conversion_mapping import get_model_conversion_mapping

    rules = get_model_conversion_mapping(model)
    renamings = [rule for rule in rules if isinstance(rule, loading.WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, loading.WeightConverter)]
    own, result, groups = model.state_dict().keys(), {}, {}
    for name in sorted(tensors, key=loading.dot_natural_key):
        new, pattern = loading.rename_source_key(name, renamings, converters)
        if name in own and new not in own:
            result[name] = tensors[name]
        elif pattern:
            groups.setdefault(new, []).append((name, pattern, tensors[name]))
        else:
            result[name if new in result else new] = tensors[name]
    for new, parts in groups.items():
        converter = next(rule for rule in converters if parts[0][1] in rule.source_patterns)
        result |= _converted(partial(_convert, converter, model, new, parts), parts)
    return result


def _converted(convert: Callable[[bool], dict[str, torch.Tensor]], parts: _Parts) -> Tensors:
    origins = tuple(origin for _, _, part in parts for origin in part.origins)
    with suppress(RuntimeError, ValueError, KeyError, IndexError):  # such as an expert too few
        return {
            name: Stored(
                tuple(like.shape),
                like.dtype,
                lambda name=name: convert(True)[name],
                (name, parts[0][2].place),
                origins=origins,
            )
            for name, like in convert(False).items()
        }
    return {name: part for name, _, part in parts}


def _convert(
    converter: Any, model: Any, new: str, parts: _Parts, with_data: bool
) -> dict[str, torch.Tensor]:
    converter = deepcopy(converter)
    for name, pattern, part in parts:
        like = partial(torch.empty, part.shape, dtype=part.dtype, device="meta")
        converter.add_tensor(new, name, pattern, part.read if with_data else like)
    converted = converter.convert(new, model=model, config=model.config)
    return {name: one[0] if isinstance(one, list) else one for name, one in converted.items()}

"""Calling a job's stages with checked parameters, with or without Prefect around them."""

import inspect
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from ..core.job.kinds import JobKind
from ..storage.inputs.path_lists import spelled_out
from ..storage.warning_log import collecting_warnings, with_warnings


@cache
def parameters_of(job: JobKind) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (one.annotation, ... if one.default is one.empty else one.default)
        for name, one in inspect.signature(job.load_run()).parameters.items()
    }
    strict = ConfigDict(extra="forbid", hide_input_in_errors=True)
    return create_model(job.function, __config__=strict, **fields)


def run_stages(job: JobKind, given: dict[str, Any]) -> Any:
    parameters = dict(parameters_of(job).model_validate(given))
    if job.source and isinstance(paths := parameters[job.source.parameter], list | str):
        names = [paths] if isinstance(paths, str) else paths
        if (listed := spelled_out(names)) != names:
            parameters[job.source.parameter] = listed
    with collecting_warnings(), _as_in_a_command():
        return with_warnings(job.load_run().__wrapped__(**parameters))


def _as_in_a_command() -> AbstractContextManager[None]:
    """A caller that has not imported PyTorch has set nothing, and some jobs never need it."""
    if "torch" not in sys.modules:
        return nullcontext()
    from ..core.compute.torch_defaults import torch_defaults

    return torch_defaults()

"""What every job's settings share."""

import os
from typing import Self

from pydantic import BaseModel, ConfigDict

_PATHS = ("database", "faiss_index", "groups", "data", "retrieve_from", "contamination")
_PATHS_OR_NAMES = ("model", "tokenizer", "into")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def with_absolute_paths(self) -> Self:
        """A copy that means the same from any working folder."""
        changes = {}
        for name in (*_PATHS, *_PATHS_OR_NAMES):
            if value := getattr(self, name, None):
                path = os.path.expanduser(value)
                if name in _PATHS or os.path.exists(path):
                    changes[name] = os.path.abspath(path)
        return self.model_copy(update=changes)

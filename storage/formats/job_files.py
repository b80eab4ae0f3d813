"""Reading a YAML file of jobs."""

from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from .fields import plain
from .streams import opened
from .text_files import decoded

_MOST_CHARACTERS = 16 << 20
_MOST_VALUES = 200_000


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would keep the last without a word."""

    _nodes = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counted as they come, since each takes a kilobyte."""
        self._nodes += 1
        if self._nodes > _MOST_VALUES:
            problem = f"it has over {_MOST_VALUES:,} values. List the inputs in a .paths file"
            raise yaml.MarkedYAMLError(None, None, problem, self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value} is given twice", key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# No field is a date, and a folder may be named for one.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)


def read_yaml(path: Path) -> Any:
    with opened(path) as raw:
        text = decoded(raw, None).read(_MOST_CHARACTERS + 1)
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{path} is over 16 MiB, which is too large for a job file.")
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = " Quote a value that starts with *." if "alias" in str(error) else ""
        raise InputError(f"{path}{line}: {error.problem}.{advice}") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not YAML text: {str(error).splitlines()[0]}.") from error
    _refuse_endless(path, content)
    return content


def with_plain_keys(fields: Any, path: Path, depth: int) -> Any:
    """`Flow` and `max-duration` become `flow` and `max_duration`, to so many levels."""
    if not (isinstance(fields, dict) and depth):
        return fields
    names = {plain(str(key)).replace("-", "_"): key for key in fields}
    if twice := [key for key in fields if key not in names.values()]:
        raise InputError(f"{path}: {twice[0]} is given twice, in two spellings.")
    return {name: with_plain_keys(fields[key], path, depth - 1) for name, key in names.items()}


def _refuse_endless(path: Path, content: Any) -> None:
    """A few lines of aliases can stand for billions of values."""
    waiting = [content]
    for _ in range(_MOST_VALUES):
        if not waiting:
            return
        value = waiting.pop()
        waiting += (
            value.values() if isinstance(value, dict) else value if type(value) is list else ()
        )
    raise InputError(f"{path} stands for over {_MOST_VALUES:,} values. Check its aliases.")

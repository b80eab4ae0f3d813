"""Which of a model's files are its weights, its tokenizer and its settings."""

from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from ...storage.checkpoints.shard_index import shard_homes

# Each list is in order of preference: the first pattern that matches is what the loader reads.
_WEIGHTS = [["model.safetensors", "model-*.safetensors", "adapter_model.*"], ["pytorch_model*.bin"]]
_ENTRY_POINTS = ["model.safetensors", "model.safetensors.index.json"]
_ENTRY_POINTS += ["pytorch_model.bin", "pytorch_model.bin.index.json"]
_VOCABULARIES = [["tokenizer.json"], ["*vocab*.txt", "*vocab*.json", "merges.txt", "*.model"]]
_TOKENIZER_SETTINGS = ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]
_ALL_SETTINGS = ["*config*.json", "modules.json"]
_MODEL_SETTINGS = [*_ALL_SETTINGS, "*.index.json"]
_SMALL_FILES = ["config.json", "*.jinja", *(pattern for kind in _VOCABULARIES for pattern in kind)]
_OTHER_RUNTIMES = {"onnx", "openvino", "coreml"}


def listing(folder: Path) -> list[str]:
    paths = (path for pattern in ("*", "*/*") for path in folder.glob(pattern))
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def decisive_files(names: list[str], with_weights: bool) -> list[str]:
    """The files that decide the output. A cache may or may not hold the rest of a repository."""
    if not with_weights:
        names = [name for name in names if "/" not in name]
    chosen = _preferred(names, _VOCABULARIES) + matching(names, _TOKENIZER_SETTINGS)
    if with_weights:
        ignored = ["data_config.json", "generation_config.json"]
        settings = set(matching(names, _MODEL_SETTINGS)) - set(matching(names, ignored))
        chosen += [*settings, *_preferred(names, _WEIGHTS)]
    return sorted(set(chosen))


def files_to_fetch(names: list[str], weights: bool, code: bool, settings: bool) -> list[str]:
    small = _SMALL_FILES + (["*.py"] if code else []) + (_ALL_SETTINGS if settings else [])
    return decisive_files(names, weights) + matching(names, small)


def files_beside_weights(folder: Path) -> list[str]:
    """What a model needs apart from its weights."""
    patterns = [*_SMALL_FILES, *_TOKENIZER_SETTINGS, *_ALL_SETTINGS]
    names = listing(folder)
    return sorted(set(matching(names, patterns)) - set(matching(names, ["adapter_*"])))


def main_weights(names: list[str]) -> list[str]:
    """Not those of a module in a folder of its own."""
    return [name for name in _preferred(names, _WEIGHTS) if "/" not in name]


def weights_in(folder: Path) -> list[str]:
    names = listing(folder)
    return [*_preferred(names, _WEIGHTS), *(name for name in shards(folder) if name in names)]


def holds_weights(folder: Path) -> bool:
    return any("/" not in name for name in weights_in(folder))


def holds_every_weight(folder: Path) -> bool:
    if "config.json" not in (names := listing(folder)):
        return "modules.json" in names or "adapter_config.json" in names
    return any(name in names for name in _ENTRY_POINTS) and not absent_shards(folder)


def holds_vocabulary(folder: Path) -> bool:
    return bool(_preferred(listing(folder), _VOCABULARIES))


def holds_tokenizer(folder: Path) -> bool:
    """One that reads bytes has settings alone."""
    return holds_vocabulary(folder) or bool(matching(listing(folder), _TOKENIZER_SETTINGS))


def lacks_its_code(folder: Path) -> bool:
    if matching(names := listing(folder), ["*.py"]):
        return False
    configs = matching(names, ["config.json", "tokenizer_config.json"])
    return any(b'"auto_map"' in (folder / name).read_bytes() for name in configs)


def shards(folder: Path) -> list[str]:
    """What the index that the loader reads names, whatever the files are called."""
    for name in _ENTRY_POINTS:
        if (index := folder / name).is_file():
            return sorted(set(shard_homes(index).values())) if index.suffix == ".json" else []
    return []


def absent_shards(folder: Path) -> list[str]:
    return [name for name in shards(folder) if not (folder / name).is_file()]


def _preferred(names: list[str], choices: list[list[str]]) -> list[str]:
    """In each folder, the files of the first choice that it has."""
    by_folder: dict[PurePosixPath, list[str]] = {}
    for patterns in choices:
        found = matching(names, patterns)
        for folder in {PurePosixPath(name).parent for name in found}:
            by_folder.setdefault(folder, [n for n in found if PurePosixPath(n).parent == folder])
    return [name for found in by_folder.values() for name in found]


def matching(names: list[str], patterns: list[str]) -> list[str]:
    paths = (PurePosixPath(name) for name in names)
    return [
        str(path)
        for path in paths
        if path.parts[0] not in _OTHER_RUNTIMES
        and not path.parts[0].startswith((".", "checkpoint-"))
        and any(fnmatch(path.name, pattern) for pattern in patterns)
    ]

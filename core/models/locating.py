"""Finding a model's or tokenizer's files, and fingerprinting them without loading anything."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath

from ...storage.checkpoints.shard_index import shard_homes
from ...storage.errors import InputError, first_line
from ...storage.hashing import file_checksum, fingerprint

# Each list is in order of preference: the first pattern that matches is what the loader reads.
_WEIGHTS = [["model.safetensors", "model-*.safetensors", "adapter_model.*"], ["pytorch_model*.bin"]]
_ENTRY_POINTS = ["model.safetensors", "model.safetensors.index.json"]
_ENTRY_POINTS += ["pytorch_model.bin", "pytorch_model.bin.index.json"]
_VOCABULARIES = [["tokenizer.json"], ["*vocab*.txt", "*vocab*.json", "merges.txt", "*.model"]]
_TOKENIZER_SETTINGS = ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]
_MODEL_SETTINGS = ["*config*.json", "modules.json", "*.index.json"]
_SMALL_FILES = ["config.json", "*.jinja", *(pattern for kind in _VOCABULARIES for pattern in kind)]
_DOWNLOADS = 8  # at a time
_OTHER_RUNTIMES = {"onnx", "openvino", "coreml"}


@dataclass(frozen=True)
class _Needs:
    weights: bool = True
    tokenizer: bool = True
    code: bool = False
    settings: bool = False


def locate_model(name: str, flag: str = "--model", with_code: bool = False) -> Path:
    """The folder of a sentence-transformers model, downloaded if it is not in the cache."""
    repositories = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    return _locate(flag, name, repositories, _Needs(code=with_code))


def locate_language_model(name: str, with_tokenizer: bool, with_code: bool) -> Path:
    return _locate("--model", name, [name], _Needs(True, with_tokenizer, with_code))


def locate_tokenizer(name: str, flag: str = "--tokenizer", with_code: bool = False) -> Path:
    """A SentencePiece file, a `tokenizer.json`, or the folder of a Hugging Face tokenizer."""
    if Path(name).is_file():
        return Path(name)
    return _locate(flag, name, [name], _Needs(weights=False, code=with_code))


def locate_base(name: str) -> Path:
    """A template with its weights, for an adapter to be merged into."""
    return _locate("--into", name, [name, f"sentence-transformers/{name}"], _Needs(tokenizer=False))


def locate_template(name: str) -> Path:
    """A model's configuration and tokenizer. Only an embedder's weights are fetched with them."""
    if Path(name, "config.json").exists() or Path(name, "modules.json").exists():
        return Path(name)
    if Path(name).exists():
        raise InputError(f"--into {name} is not a model's folder: it has no config.json.")
    repositories = [name] if "/" in name else [name, f"sentence-transformers/{name}"]
    folder = _locate("--into", name, repositories, _Needs(weights=False, settings=True))
    return locate_model(name, "--into") if (folder / "modules.json").exists() else folder


def files_beside_weights(folder: Path) -> list[str]:
    """What a model needs apart from its weights."""
    patterns = [*_SMALL_FILES, *_TOKENIZER_SETTINGS, "*config*.json", "modules.json"]
    names = _listing(folder)
    return sorted(set(_matching(names, patterns)) - set(_matching(names, ["adapter_*"])))


def holds_weights(folder: Path) -> bool:
    return any("/" not in name for name in _weights(folder))


def code_fingerprint(folder: Path) -> str:
    return _fingerprint(folder, _matching(_listing(folder), ["*.py"]))


def model_fingerprint(folder: Path, with_code: bool = False) -> str:
    names = _listing(folder)
    code = _matching(names, ["*.py"]) if with_code else []
    decisive = [*_files_that_matter(names, with_weights=True), *_shards(folder), *code]
    return _fingerprint(folder, sorted(set(decisive)))


def tokenizer_fingerprint(path: Path) -> str:
    if path.is_file():
        return file_checksum(path)
    return _fingerprint(path, _files_that_matter(_listing(path), with_weights=False))


def _fingerprint(folder: Path, names: list[str]) -> str:
    return fingerprint({name: file_checksum(folder / name) for name in names})


def _locate(flag: str, name: str, repositories: list[str], needs: _Needs) -> Path:
    what = "model" if needs.weights or needs.settings else "tokenizer"
    if Path(name).exists():
        if needs.weights and (absent := _absent_shards(Path(name))):
            raise InputError(f"{flag} {name} lacks {absent[0]}. Copy or download it again.")
        if _is_complete(Path(name), needs):
            return Path(name)
        if _weights(Path(name)):
            raise InputError(f"{flag} {name} holds a model's weights, but no tokenizer.")
        raise InputError(f"{flag} {name} is not a folder that holds a {what}.")
    if name.startswith(("/", ".", "~")):
        raise InputError(f"{flag} {name} does not exist.")

    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    # The cache comes first: it works offline, and a new upload cannot change a map under way.
    for repository in repositories:
        with suppress(OSError, ValueError):  # it is not cached, or is no repository's name
            folder = Path(
                str(snapshot_download(repository, allow_patterns=[], local_files_only=True))
            )
            if _is_complete(folder, needs) and _is_wholly_cached(folder, needs):
                return folder
    cause = f"it holds no {what}"
    for repository in repositories:
        try:
            folder = _download(repository, needs)
        except GatedRepoError as error:
            raise InputError(
                f"{flag} {repository} is gated. Accept its terms on its page of the Hugging Face "
                "hub, and sign in with `hf auth login` or the variable HF_TOKEN."
            ) from error
        except Exception as error:  # the hub's client and its HTTP library share no base class
            cause = first_line(error).rstrip(".")
            continue
        if _is_complete(folder, needs):
            return folder
    raise InputError(
        f"{flag} {name} is not a local path, and no such {what} could be fetched from the "
        f"Hugging Face hub ({cause}). Check the name and the network, or give a folder."
    )


def _download(repository: str, needs: _Needs) -> Path:
    """The main weights come last, so that a cache that has them has the rest too."""
    from huggingface_hub import hf_hub_download, list_repo_files

    wanted = _files_to_download(list_repo_files(repository), needs)
    weights = [name for name in _preferred(wanted, _WEIGHTS) if "/" not in name]
    if not (first := [name for name in wanted if name not in weights]):
        raise ValueError("it holds no configuration or tokenizer")
    # File by file, as transformers does: not every mirror can list the files of a commit.
    path = Path(str(hf_hub_download(repository, first[0])))
    folder = path.parents[first[0].count("/")]

    def fetch(names: list[str]) -> None:
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            list(pool.map(partial(hf_hub_download, repository, revision=folder.name), names))

    fetch(first[1:])
    shards = _shards(folder) if needs.weights and _ENTRY_POINTS[0] not in weights else []
    fetch(shards or weights)
    return folder


def _shards(folder: Path) -> list[str]:
    """What the index that the loader reads names, whatever the files are called."""
    for name in _ENTRY_POINTS:
        if (index := folder / name).is_file():
            return sorted(set(shard_homes(index).values())) if index.suffix == ".json" else []
    return []


def _absent_shards(folder: Path) -> list[str]:
    return [name for name in _shards(folder) if not (folder / name).is_file()]


def _weights(folder: Path) -> list[str]:
    names = _listing(folder)
    return [*_preferred(names, _WEIGHTS), *(name for name in _shards(folder) if name in names)]


def _is_complete(folder: Path, needs: _Needs) -> bool:
    names = _listing(folder)
    has_tokenizer = _preferred(names, _VOCABULARIES) or _matching(names, _TOKENIZER_SETTINGS)
    has_weights = _weights(folder)
    return bool((has_tokenizer or not needs.tokenizer) and (has_weights or not needs.weights))


def _is_wholly_cached(folder: Path, needs: _Needs) -> bool:
    names = _listing(folder)
    if needs.weights and not _has_every_weight(folder, names):
        return False
    configs = (folder / name for name in _matching(names, ["config.json", "tokenizer_config.json"]))
    lacks_code = needs.code and not _matching(names, ["*.py"])
    if lacks_code and any(b'"auto_map"' in config.read_bytes() for config in configs):
        return False
    return not needs.tokenizer or bool(_preferred(names, _VOCABULARIES))


def _has_every_weight(folder: Path, names: list[str]) -> bool:
    """A download may have been interrupted."""
    if "config.json" not in names:
        return "modules.json" in names or "adapter_config.json" in names
    return any(name in names for name in _ENTRY_POINTS) and not _absent_shards(folder)


def _listing(folder: Path) -> list[str]:
    paths = (path for pattern in ("*", "*/*") for path in folder.glob(pattern))
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def _files_to_download(names: list[str], needs: _Needs) -> list[str]:
    small = _SMALL_FILES + (["*.py"] if needs.code else [])
    small += ["*config*.json", "modules.json"] if needs.settings else []
    return _files_that_matter(names, needs.weights) + _matching(names, small)


def _files_that_matter(names: list[str], with_weights: bool) -> list[str]:
    """The files that decide the output. A cache may or may not hold the rest of a repository."""
    if not with_weights:
        names = [name for name in names if "/" not in name]
    chosen = _preferred(names, _VOCABULARIES) + _matching(names, _TOKENIZER_SETTINGS)
    if with_weights:
        ignored = ["data_config.json", "generation_config.json"]
        settings = set(_matching(names, _MODEL_SETTINGS)) - set(_matching(names, ignored))
        chosen += [*settings, *_preferred(names, _WEIGHTS)]
    return sorted(set(chosen))


def _preferred(names: list[str], choices: list[list[str]]) -> list[str]:
    """In each folder, the files of the first choice that it has."""
    by_folder: dict[PurePosixPath, list[str]] = {}
    for patterns in choices:
        found = _matching(names, patterns)
        for folder in {PurePosixPath(name).parent for name in found}:
            by_folder.setdefault(folder, [n for n in found if PurePosixPath(n).parent == folder])
    return [name for found in by_folder.values() for name in found]


def _matching(names: list[str], patterns: list[str]) -> list[str]:
    paths = (PurePosixPath(name) for name in names)
    return [
        str(path)
        for path in paths
        if path.parts[0] not in _OTHER_RUNTIMES
        and not path.parts[0].startswith((".", "checkpoint-"))
        and any(fnmatch(path.name, pattern) for pattern in patterns)
    ]

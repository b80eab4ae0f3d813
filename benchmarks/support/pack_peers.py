"""datatrove's tokenising into Megatron's files."""

from pathlib import Path

from nearfield.core.models.locating import locate_tokenizer


def datatrove_tokenizer(out: Path, tokenizer: str, end_token: str = "<|endoftext|>") -> object:
    """A pipeline's last step. Unlike `pack`, it neither shuffles nor merges its files."""
    from datatrove.pipeline.tokens import MegatronDocumentTokenizer

    file = str(locate_tokenizer(tokenizer) / "tokenizer.json")  # so that it asks no hub
    # Its default of 10,000 documents at once would hold the encodings of a whole shard.
    return MegatronDocumentTokenizer(str(out), None, file, end_token, batch_size=100)

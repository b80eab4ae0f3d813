"""Limits on users' files, far above what real ones need."""

RECORD_CHARACTERS = 1 << 28
DIMENSIONS = 1 << 16
LABEL_CHARACTERS = 1 << 12
_ALWAYS_UNPACKED = 1 << 27
_EXPANSION = 200  # text expands about fivefold


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > _ALWAYS_UNPACKED + _EXPANSION * packed:
        raise OSError(f"it expands over {_EXPANSION}-fold; if that is meant, save it uncompressed")


def check_record(characters: int) -> None:
    if characters > RECORD_CHARACTERS:
        raise OSError(f"a record is over the limit of {RECORD_CHARACTERS:,} characters")

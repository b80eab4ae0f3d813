"""What decides an epoch's batches, beside the utterances themselves."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

Bucket = tuple[float, float | None, int]  # seconds, tokens if it has two dimensions, batch size
_BUCKET_SETTINGS = "bucket_duration_bins", "bucket_batch_size"
_FIRST_FORMAT = "max_duration", "batch_size", "world_size", "seed", "strategy", "randomness"


@dataclass(frozen=True)
class Rules:
    max_duration: float | None
    batch_size: int | None
    world_size: int = 1
    seed: int = 42
    strategy: str = "pools"
    randomness: float = 1.0  # for semi-sorted, the randomization factor
    max_utterances: int | None = None
    quadratic_duration: float | None = None
    max_tokens: int | None = None
    buckets: tuple[Bucket, ...] = ()
    # Plans of format version 1 deal the short batches of a fixed batch size into up to four steps.
    scatters_short: bool = False

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], scatters_short: bool = False) -> Self:
        pools = settings["strategy"] == "pools"
        given = settings["randomness" if pools else "randomization_factor"]
        default = 1.0 if pools else 0.1
        same = {one.name: settings[one.name] for one in fields(cls) if one.name in settings}
        own = {
            "randomness": default if given is None else given,
            "buckets": buckets_from(*map(settings.get, _BUCKET_SETTINGS)),
            "scatters_short": scatters_short,
        }
        return cls(**same | own)

    def gathers_short(self, count: int) -> bool:
        """Whether so many utterances leave short batches that must be kept in their steps."""
        left = self.batch_size and count % (self.batch_size * self.world_size)
        return bool(left) and self.world_size > 1 and not self.scatters_short

    def key(self, count: int) -> dict[str, Any]:
        """For a plan's id, which stays what it was in format version 1 where the batches do."""
        key = {name: one for name, one in asdict(self).items() if one or name in _FIRST_FORMAT}
        key.pop("scatters_short", None)
        return key | {"short_steps": 2} if self.gathers_short(count) else key


def numbers_in(text: str, flag: str) -> list[Any]:
    """Separated by commas, perhaps in brackets, and perhaps in pairs."""
    try:
        listed = json.loads(f"[{text.replace('(', '[').replace(')', ']')}]")
    except (ValueError, RecursionError):
        raise ValueError(f"{flag} must be numbers separated by commas") from None
    return listed[0] if len(listed) == 1 and isinstance(listed[0], list) else listed


def require_positive(numbers: list[Any], flag: str) -> None:
    if not (numbers and all(type(one) in (int, float) and 0 < one < 1e300 for one in numbers)):
        raise ValueError(f"{flag} must be numbers above 0")


def buckets_from(bins: str | None, sizes: str | None) -> tuple[Bucket, ...]:
    if bins is None or sizes is None:
        if (bins, sizes) != (None, None):
            raise ValueError("Give --bucket-duration-bins and --bucket-batch-size together")
        return ()
    edges, counts = (
        numbers_in(bins, "--bucket-duration-bins"),
        numbers_in(sizes, "--bucket-batch-size"),
    )
    are_pairs = all(isinstance(edge, list) and len(edge) == 2 for edge in edges)
    flat = [one for edge in edges for one in edge] if are_pairs else edges
    require_positive(flat, "--bucket-duration-bins")
    require_positive(counts, "--bucket-batch-size")
    if len(edges) != len(counts) or any(count % 1 for count in counts):
        raise ValueError(f"--bucket-batch-size needs a whole number for each of {len(edges)} bins")
    pairs = edges if are_pairs else [(edge, None) for edge in edges]
    return tuple((*pair, int(count)) for pair, count in zip(pairs, counts, strict=True))

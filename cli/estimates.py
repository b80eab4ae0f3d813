"""What `--dry-run` prints."""

from ..core.retrieval.summary import Estimate
from .output import clock, print_json, print_rows


def print_estimate(estimate: Estimate, json: bool) -> None:
    if json:
        print_json(estimate)
    else:
        print("Estimates for a first build. Nothing was written.")
        print_rows(_estimate_rows(estimate))


def _estimate_rows(estimate: Estimate) -> list[tuple[str, str]]:
    from rich.filesize import decimal

    times = ", ".join(f"{stage} {clock(seconds)}" for stage, seconds in estimate.seconds.items())
    search = [("Search", f"{estimate.search}: {estimate.search_reason}")] if estimate.search else []
    return [
        ("Chunks", f"{estimate.chunks:,}"),
        *search,
        ("Disk", f"{decimal(estimate.disk_bytes)} at the peak"),
        ("Memory", f"{decimal(estimate.memory_bytes)} beyond imports and mapped files"),
        ("Time", f"{clock(sum(estimate.seconds.values()))} ({times})"),
    ]

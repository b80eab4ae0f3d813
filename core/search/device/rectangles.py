"""Work for the product kernel. A rectangle is a top and a bottom row, a first and a stop column.

Work comes in steps that each double what a row has met, so that a step brings it about K hits.
"""

from collections.abc import Iterator

import torch


def rectangles(*edges: torch.Tensor | int) -> torch.Tensor:
    """From the four edges, leaving out those that are empty."""
    columns = torch.broadcast_tensors(*(torch.as_tensor(edge).reshape(-1) for edge in edges))
    made = torch.stack(columns, dim=1)
    return made[(made[:, 0] < made[:, 1]) & (made[:, 2] < made[:, 3])]


def sides(work: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return work[:, 1] - work[:, 0], work[:, 3] - work[:, 2]


def areas(work: torch.Tensor) -> torch.Tensor:
    return torch.mul(*sides(work))


def tiles(work: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """Tiles that follow each other share their columns, which then stay in the cache."""
    heights, widths = sides(work)
    down, across = (heights + height - 1) // height, (widths + width - 1) // width
    counts = down * across
    owner = torch.repeat_interleave(counts)
    place = torch.arange(len(owner), device=work.device) - (counts.cumsum(0) - counts)[owner]
    (top, bottom, first, stop), down = work[owner].T, down[owner]
    top, first = top + place % down * height, first + place // down * width
    return torch.stack([top, bottom.minimum(top + height), first, stop.minimum(first + width)], 1)


def spread(starts: torch.Tensor, stops: torch.Tensor, size: int) -> tuple[torch.Tensor, ...]:
    """`size` places for each range, with its last repeated, and which of them are no repeats."""
    places = starts[:, None] + torch.arange(size, device=starts.device)
    return places.minimum(stops[:, None] - 1), places < stops[:, None]


def visits(probed: torch.Tensor, starts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The places in `probed`, flattened, in the order of their lists, and each list's rectangle."""
    numbers, order = probed.flatten().int().sort(stable=True)
    every_list = torch.arange(len(starts), dtype=numbers.dtype, device=numbers.device)
    edges = torch.searchsorted(numbers, every_list).cpu()
    return order, rectangles(edges[:-1], edges[1:], starts[:-1], starts[1:])


def widening(work: torch.Tensor, least: int, met: int = 0) -> Iterator[torch.Tensor]:
    """The same work in steps from left to right, for rows that have met `met` targets."""
    top, bottom, first, stop = work.T
    done, widest = 0, int(sides(work)[1].max()) if len(work) else 0
    while done < widest:
        width = max(met + done, least)
        yield rectangles(top, bottom, first + done, stop.minimum(first + done + width))
        done += width


def diagonal(rows: int, size: int) -> torch.Tensor:
    starts = torch.arange(0, rows, size)
    stops = (starts + size).clamp(max=rows)
    return rectangles(starts, stops, starts, stops)


def above_diagonal(rows: int, size: int) -> Iterator[torch.Tensor]:
    """Each pair of rows that `diagonal` leaves out, once."""
    while size < rows:
        starts = torch.arange(0, rows, 2 * size)
        yield rectangles(starts, starts + size, starts + size, (starts + 2 * size).clamp(max=rows))
        size *= 2

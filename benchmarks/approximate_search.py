"""Clustered search beside tuned Faiss indexes, PyNNDescent and pipnn, build time included."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from support import approximate_peers as peers
from support.common import K, pep_vectors, print_table, print_target, timed
from support.core_job import run_neighbors

from nearfield.core.retrieval import NeighborsSettings
from nearfield.core.search.cpu.exact import search_exact
from nearfield.core.search.join import Join, Side
from nearfield.storage import open_result
from nearfield.storage.progress import StageTimes

TARGET = 0.95
TUNING_ROWS = 1500
PROBES = (12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 72, 80, 96, 112, 128, 160, 192, 256, 384)
ROUNDS = 7
FINALISTS = 5

STORED, DOCUMENTS = pep_vectors()
VECTORS = STORED.astype(np.float32)
faiss.normalize_L2(VECTORS)
ALL = np.arange(len(VECTORS))
SIDE = Side(STORED, DOCUMENTS)
FLOORS = search_exact(Join(SIDE, SIDE), ALL, K).scores[:, -1:] - 1e-5

Point = tuple[float, float]  # seconds, recall


def recall(ids: np.ndarray, rows: np.ndarray = ALL) -> float:
    scores = np.stack([(VECTORS[rows] * VECTORS[column]).sum(axis=1) for column in ids.T], axis=1)
    return float(((ids >= 0) & (scores >= FLOORS[rows])).mean())


def nearfield(target: float, method: str = "clustered") -> tuple[float, float, float]:
    """Seconds from stored vectors to a map on disk, its recall, and seconds to verify it.

    Choosing the probes counts, though the peers are given theirs. Verifying is timed apart,
    because no peer measures its recall.
    """
    with TemporaryDirectory() as name:
        folder, times = Path(name), StageTimes()
        np.save(folder / "vectors.npy", STORED)
        np.save(folder / "groups.npy", DOCUMENTS)
        settings = NeighborsSettings(
            search=method, recall=target, devices="cpu", groups=str(folder / "groups.npy")
        )
        run_neighbors(folder / "vectors.npy", folder / "map", settings, times)
        seconds = times.seconds["search"] + times.seconds["merge"]
        return seconds, recall(open_result(folder / "map").neighbors), times.seconds["verify"]


def tune(factories: list[str]) -> dict[peers.Setting, Point]:
    """Settings around the target, timed on a sample of the queries and scaled up."""
    rows = np.random.default_rng(0).choice(ALL, TUNING_ROWS, replace=False)
    points = {}
    for factory in factories:
        build_time, index = timed(partial(peers.build, factory, VECTORS))
        for fetch in peers.FETCHES:
            low, high = 0, len(PROBES)
            while low < high:
                middle = (low + high) // 2
                setting = peers.Setting(factory, PROBES[middle], fetch)
                took, ids = timed(partial(peers.search, index, setting, VECTORS, DOCUMENTS, rows))
                points[setting] = build_time + took * len(ALL) / len(rows), recall(ids, rows)
                low, high = (low, middle) if points[setting][1] >= TARGET else (middle + 1, high)
    return points


def in_full(setting: peers.Setting) -> Point:
    build = partial(peers.build, setting.factory, VECTORS)
    seconds, ids = timed(lambda: peers.search(build(), setting, VECTORS, DOCUMENTS, ALL))
    return seconds, recall(ids)


def descend(neighbors: int) -> Point:
    seconds, ids = timed(partial(peers.nn_descent, VECTORS, DOCUMENTS, neighbors))
    return seconds, recall(ids)


def nn_descent_points() -> dict[int, Point]:
    peers.nn_descent(VECTORS[:5000], DOCUMENTS[:5000], 20)  # compiles
    points = {}
    for neighbors in (18, 20, 22, 24, 26, 28, 30, 40, 60):
        points[neighbors] = descend(neighbors)
        if points[neighbors][1] >= TARGET:
            break
    return points


def pipnn_points() -> dict[tuple[int, int], Point]:
    """By how many it fetches and its graph's degree, from the cheapest on."""
    points = {}
    for setting in ((64, 32), (128, 32), (128, 64), (256, 64)):
        seconds, ids = timed(partial(peers.pipnn, VECTORS, DOCUMENTS, *setting))
        points[setting] = seconds, recall(ids)
        if points[setting][1] >= TARGET:
            break
    return points


def plot(curves: dict[str, list[Point]], path: str) -> None:
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        front: list[Point] = []
        for point in sorted(points):
            if not front or point[1] > front[-1][1]:
                front.append(point)
        axes.plot(*zip(*front, strict=True), marker="o", markersize=4, label=name)
    axes.axhline(TARGET, color="grey", linestyle=":", linewidth=1)
    axes.set(xscale="log", ylim=(0.86, 1.003), title=f"{len(ALL):,} chunks of PEPs, K = {K}")
    axes.set(xlabel="Seconds, build included", ylabel="Recall after the document filter")
    axes.set_xticks([1, 2, 3, 5, 10, 20, 30, 50])
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.minorticks_off()
    axes.legend(loc="lower right", fontsize=9)
    figure.savefig(path, dpi=110)


def main(picture: str) -> None:
    nearfield(TARGET)  # compiles the kernels
    curves = {"Nearfield clustered": [nearfield(target)[:2] for target in (0.87, 0.92, 0.98, 0.99)]}
    runs: dict[str, tuple[str, Callable[[], Point]]] = {}
    for family, factories in peers.FAMILIES.items():
        points = tune(factories)
        enough = sorted((s for s in points if points[s][1] >= TARGET), key=lambda s: points[s])
        # Sampled times are noisy, so the fastest family's few best are run in full, twice.
        finalists = enough[: FINALISTS if "fast-scan" in family else 1]
        best = min(finalists * 2, key=lambda s: in_full(s)[0]) if finalists[1:] else finalists[0]
        curves[family] = list(points.values())
        runs[family] = (
            f"{best.factory}, {best.probes} probes, fetch {best.fetch}",
            partial(in_full, best),
        )
        print(family, runs[family][0], points[best], flush=True)
    results = {family: (label, *run()) for family, (label, run) in runs.items()}
    descent = nn_descent_points()
    curves["PyNNDescent"] = list(descent.values())
    results["PyNNDescent"] = f"{max(descent)} neighbours", *descent[max(descent)]
    runs["PyNNDescent"] = results["PyNNDescent"][0], partial(descend, max(descent))
    leaves = pipnn_points()
    curves["pipnn"] = list(leaves.values())
    results["pipnn"] = "fetch {}, degree {}".format(*max(leaves)), *leaves[max(leaves)]

    # The ratio comes from taking turns with the fastest peer.
    rival = min(runs, key=lambda family: results[family][1])
    ours, theirs = zip(*((nearfield(TARGET), runs[rival][1]()) for _ in range(ROUNDS)), strict=True)
    seconds, reached, verifying = sorted(ours)[ROUNDS // 2]
    results[rival] = runs[rival][0], *sorted(theirs)[ROUNDS // 2]
    curves["Nearfield clustered"].append((seconds, reached))
    results = {
        "Nearfield clustered": (f"--recall {TARGET}", seconds, reached),
        "Nearfield clustered, verified": (f"--recall {TARGET}", seconds + verifying, reached),
        **results,
        "Nearfield faiss": (f"--recall {TARGET}", *nearfield(TARGET, "faiss")[:2]),
    }
    print_table(
        ["Method", "Setting", "Seconds", "Recall", "Clustered is"],
        [
            (name, label, f"{took:.2f}", f"{share:.3f}", f"{took / seconds:.2f}×")
            for name, (label, took, share) in results.items()
        ],
    )
    plot(curves, picture)
    print_target("recall", reached, TARGET)
    best = min(results[name][1] for name in (*runs, "pipnn"))
    print_target("speed-up over the best peer", best / seconds, 3.5)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "docs/recall-against-time.png")

"""Looks for cliffs between the race's workloads, by changing one thing at a time about a base case."""

import argparse
import fnmatch
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from . import doubling, machine, report
from .contest import Contest, Result
from .data import Observations, Points
from .jobs import OURS, Job
from .jobs.linear import Logistic, Probabilities
from .jobs.neighbors import Search

POINTS = Points(100_000, 32, 2000)
OBSERVATIONS = Observations(200_000, 32)
ALGORITHMS = (f"{OURS} brute", f"{OURS} kd_tree")
FEW_COLUMNS = 12  # up to here a peer's tree may beat its scan
MAX_SCAN_WORK = 1e11  # rows x queries x columns, beyond which a scan that is bound to lose is left out
MAX_TREE_WORK = 1.5e10  # the same for a tree in many dimensions
AUTO_MARGIN = 1.2  # "auto" should be within this factor of the better algorithm
WIDTHS = (34, 9, 20, 9, 7, 9, 9, 0)


def _searches() -> Iterator[tuple[str, Search]]:
    changes = [
        *({"columns": columns} for columns in (2, 3, 5, 8, 12, 17, 32, 65, 127, 257)),
        {"columns": 1000, "queries": 500},
        *({"rows": rows} for rows in (1000, 10_007, 1_000_000)),
        *({"queries": queries} for queries in (1, 13, 101, 20_011)),
        {"queries": 1_000_000, "rows": 1000},
        *({"columns": 4, "queries": queries} for queries in (1, 101, 1_000_000)),
        *({"kind": kind} for kind in ("skewed", "clustered", "correlated", "mixed scales")),
        *({"columns": 8, "kind": kind} for kind in ("skewed", "clustered")),
        {"order": "F"},
        {"dtype": "float64"},
    ]
    for change in changes:
        yield _label("knn", change), Search(replace(POINTS, **change))
    for option in ({"k": 1}, {"k": 100}, {"k": 1000}, {"metric": "manhattan"}, {"metric": "cosine"}):
        yield _label("knn", option), Search(POINTS, **option)
    yield "knn columns=4 k=1000", Search(replace(POINTS, columns=4), k=1000)


def _fits() -> Iterator[tuple[str, Logistic]]:
    changes = [
        *({"columns": columns} for columns in (2, 7, 17, 32, 65)),
        {"columns": 257, "rows": 50_000},
        {"columns": 1000, "rows": 20_000},
        *({"rows": rows} for rows in (1000, 10_007, 1_000_000)),
        *({"kind": kind} for kind in ("skewed", "clustered")),
        {"intercept": -8},  # a rare class
        {"order": "F"},
        {"dtype": "float32"},
    ]
    for change in changes:
        yield _label("logit", change), Logistic(replace(OBSERVATIONS, **change))


def _predictions() -> Iterator[tuple[str, Probabilities]]:
    for change in ({"columns": 5}, {"columns": 257}, {"order": "F"}, {"dtype": "float32"}):
        yield _label("predict", change), Probabilities(replace(OBSERVATIONS, **change))


def _label(family: str, change: dict[str, object]) -> str:
    return " ".join([family, *(f"{name}={value}" for name, value in change.items())])


def _rivals(job: Job) -> list[str]:
    """Our two algorithms and the two likeliest peers."""
    if isinstance(job, Probabilities):
        return ["intelex", "scikit-learn"]
    if not isinstance(job, Search):
        return ["intelex L-BFGS", "scikit-learn Newton"]
    points, (brute, tree) = job.source, ALGORITHMS
    work = points.rows * points.queries * points.columns
    if points.columns <= FEW_COLUMNS:
        scans = [brute, "intelex"] if work <= MAX_SCAN_WORK else []
        return [tree, "pykdtree", "intelex tree", *scans]
    trees = [tree] if work <= MAX_TREE_WORK and job.metric != "cosine" else []
    suits_faiss = points.dtype == "float32" and job.metric != "cosine"
    return [brute, *trees, "intelex", "FAISS" if suits_faiss else "scikit-learn"]


def _remarks(result: Result) -> Iterator[str]:
    if (result.speedup() or 1) < 1:
        yield "SLOWER"
    for name in ALGORITHMS:
        if (ratio := result.speedup(name)) and ratio * AUTO_MARGIN < 1:
            yield f"{name} is {report.times(1 / ratio)} as fast as auto"
    for name, timing in result.timings.items():
        if timing.fault or timing.outcome == "missing":
            yield f"{name}: {timing.fault or 'missing'}"


def _print_row(*cells: str) -> None:
    print(" ".join(map(str.ljust, cells, WIDTHS)).rstrip(), flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases that contain any of these, such as knn or k=")
    parser.add_argument("--alone", action="store_true", help="run fastclf without the peers")
    parser.add_argument("--scale", type=float, default=1, help="multiply the rows by this")
    args = parser.parse_args(argv)

    def is_wanted(label: str) -> bool:
        return any(fnmatch.fnmatch(label, f"*{word}*") for word in args.words or [""])

    cases = {label: job for label, job in (*_searches(), *_fits(), *_predictions()) if is_wanted(label)}
    doublings = [series for series in doubling.SERIES if is_wanted(str(series))]
    if not cases and not doublings:
        parser.error("no case matches")
    print(
        machine.processor(),
        f"knn: {POINTS}, k=10",
        f"logit and predict: {OBSERVATIONS}, unpenalised",
        "",
        sep="\n",
    )
    _print_row("Case", OURS, "Fastest peer", "Its time", "Ratio", "brute", "kd_tree", "")
    all_right = True
    with Contest(seconds=0.2) as contest:
        for label, job in cases.items():
            rivals = [name for name in _rivals(job) if name in ALGORITHMS or not args.alone]
            result = contest.run(job, rivals, args.scale)
            took = {name: report.duration(timing) for name, timing in result.timings.items()}
            peer = result.fastest_peer or ""
            theirs = (peer, took.get(peer, ""), report.times(result.speedup()))
            forced = (took.get(name, "") for name in ALGORITHMS)
            _print_row(label, took[OURS], *theirs, *forced, "; ".join(_remarks(result)))
            all_right &= result.is_right
    for series in doublings:
        seconds = doubling.measure(series, args.scale)
        times = (f"{count}: {1e3 * taken:.3g} ms" for count, taken in seconds.items())
        print(series, ", ".join(times), *doubling.cliffs(seconds), sep="\n    ", flush=True)
    return 0 if all_right else 1


if __name__ == "__main__":
    machine.restart_with_best_blas()
    sys.exit(main())

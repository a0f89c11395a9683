import argparse
from collections.abc import Sequence

from .. import machine, report
from . import __doc__ as description
from . import results, timing
from .space import draw

SHOWN_WORST = 10


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.draws", description=description)
    parser.add_argument("words", nargs="*", help="run the draws that hold all of these, such as Ridge sparse")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200, help="how many to draw (default: 200)")
    parser.add_argument("--index", type=int, nargs="+", help="run only the draws with these numbers")
    parser.add_argument("--list", action="store_true", help="print the draws, and run nothing")
    parser.add_argument("--warm", action="store_true", help="only compile what the draws need")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    args = parser.parse_args(argv)
    if args.write and (args.words or args.index):
        parser.error("--write is for a whole round")

    jobs = [draw(args.seed, index) for index in args.index or range(args.count)]
    jobs = [job for job in jobs if all(word in str(job) for word in args.words)]
    if args.list or args.warm:
        for job in jobs:
            print(f"{job.index:4}  {job}", flush=True)
            if args.warm:
                timing.warm(job)
        return
    print(machine.processor(), f"Draw {'Ratio':>8} {'fastclf':>12} scikit-learn", sep="\n")
    counted = []
    for job in jobs:
        outcome = timing.race(job)
        print(results.line(outcome), flush=True)
        counted += [outcome] * outcome.counts
    worst = sorted(counted, key=lambda outcome: outcome.ratio)[:SHOWN_WORST]
    print("\nThe worst:", *map(results.line, worst), "", report.aligned(results.overview(counted)), sep="\n")
    if args.write:
        results.update_docs(counted)


if __name__ == "__main__":
    machine.restart_with_best_blas()
    main()

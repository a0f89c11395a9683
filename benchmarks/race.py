"""Races fastclf against its peers: python -m benchmarks.race [names...]"""

import argparse
import fnmatch
import sys
from collections.abc import Sequence

from . import machine, publish, report
from .contest import Contest, Result
from .data import Unavailable
from .workloads import WORKLOADS


def race(contest: Contest, name: str, scale: float = 1, *, alone: bool = False) -> Result:
    job, _, peers, also = WORKLOADS[name]
    return contest.run(job, () if alone else peers, scale, unstopped=also[:1] if also else ())


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.race",
        description="Time fastclf and its peers, and check their answers. Fails if one of ours is wrong.",
        epilog="Workloads: " + ", ".join(WORKLOADS),
    )
    parser.add_argument("names", nargs="*", help="workloads, or patterns such as 'logit-*' (default: all)")
    parser.add_argument("--alone", action="store_true", help="run fastclf without the peers")
    parser.add_argument("--scale", type=float, default=1, help="multiply the rows by this")
    parser.add_argument(
        "--write", action="store_true", help="save the results, and update the docs from them"
    )
    args = parser.parse_args(argv)
    for pattern in args.names:
        if not fnmatch.filter(WORKLOADS, pattern):
            parser.error(f"no workload matches {pattern!r}")
    if not args.scale > 0:
        parser.error("--scale must be above 0")
    if args.write and (args.scale < 1 or (args.scale == 1 and args.alone)):
        parser.error("--write is for a race against the peers at full size, or for a larger --scale")
    args.names = [name for name in WORKLOADS if any(fnmatch.fnmatch(name, p) for p in args.names or ["*"])]
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = _arguments(argv)
    print(machine.processor(), machine.versions(), sep="\n")
    results = {}
    with Contest() as contest:
        for name in args.names:
            scaled = "" if args.scale == 1 else f"; rows times {args.scale:g}"
            print(f"\n{name}: {WORKLOADS[name].job}{scaled}", flush=True)
            try:
                results[name] = race(contest, name, args.scale, alone=args.alone)
            except Unavailable as reason:
                print(f"  skipped: {reason}")
                continue
            print(report.details(results[name]), flush=True)
            if args.write:  # after each workload, so that an interrupted race loses nothing
                publish.save(name, args.scale, results[name])
    if results:
        print("", report.aligned(report.overview(results)), sep="\n")
    if args.write:
        publish.update_docs()
    return 0 if all(result.is_right for result in results.values()) else 1


if __name__ == "__main__":
    machine.restart_with_best_blas()
    sys.exit(main())

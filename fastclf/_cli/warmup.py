"""`fastclf warmup`."""

import argparse

from fastclf._warmup import warmup


def run(options: argparse.Namespace) -> None:
    warmup(levels=options.levels, n_jobs=options.jobs)

"""`fastclf warmup`."""

import argparse
import sys

from .._warmup import warmup


def run(_: argparse.Namespace) -> None:
    if sys.stderr.isatty():
        print("Compiling the kernels that are not in the cache yet...", file=sys.stderr)
    warmup()

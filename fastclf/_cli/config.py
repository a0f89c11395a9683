"""`fastclf config`."""

import argparse

from fastclf._core.config import show_config


def run(_: argparse.Namespace) -> None:
    show_config()

"""`fastclf config`."""

import argparse

from .._config import show_config


def run(_: argparse.Namespace) -> None:
    show_config()

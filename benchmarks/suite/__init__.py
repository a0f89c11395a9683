"""The asv suite. It uses the public API alone, so that it can measure any commit.

asv calls `setup` before every sample, so data, fitting and warm-up are cached.
FASTCLF_BENCH_SCALE multiplies the rows: 0.01 checks that the suite works, and measures nothing of use.
"""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

from ..data import Unavailable

os.environ["FASTCLF_COMPILE"] = "eager"  # a warm-up must compile all that the timed runs use
SCALE = float(os.environ.get("FASTCLF_BENCH_SCALE") or 1)


def compile_apart(warm: Any, names: Iterable[str]) -> None:
    """For `setup_cache`, which has a process of its own, so that no peak counts the compiler's memory."""
    for name in names:
        with contextlib.suppress(Unavailable):
            warm.__wrapped__(name)


class Benchmark:
    """Settings that keep a comparison of two commits to minutes."""

    timeout = 900  # `setup_cache` compiles everything
    warmup_time = 0  # `setup` has made it
    repeat = (4, 10, 1.5)  # at least, at most, seconds
    rounds = 2

"""The asv suite. It uses the public API alone, so that it can measure any commit.

asv calls `setup` before every sample, so data, fitting and warm-up are cached.
FASTCLF_BENCH_SCALE multiplies the rows: 0.01 checks that the suite works, and measures nothing of use.
"""

import os

SCALE = float(os.environ.get("FASTCLF_BENCH_SCALE") or 1)


class Benchmark:
    """Settings that keep a comparison of two commits to minutes."""

    timeout = 300  # a first call may compile
    warmup_time = 0  # `setup` has made it
    repeat = (4, 10, 1.5)  # at least, at most, seconds
    rounds = 2

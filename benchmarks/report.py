"""Results as text. A table is a list of rows of cells, with the header first."""

from collections.abc import Mapping

from .contest import Result, Timing
from .jobs import OURS
from .machine import ONE_READ
from .workloads import WORKLOADS

Rows = list[list[str]]


def duration_text(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def duration(timing: Timing) -> str:
    if timing.seconds is None:
        return timing.outcome
    text = duration_text(timing.seconds)
    return f"> {text}" if timing.outcome == "stopped" else text


def megabytes(timing: Timing) -> str:
    if timing.memory is None:
        return ""
    return f"{timing.memory / 1e6:,.0f} MB" if timing.memory >= 1e6 else "< 1 MB"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:,.{(ratio < 10) + (ratio < 100)}f}x"


def share_of_limit(result: Result) -> str:
    """Above 100% where work is skipped, or done in narrower numbers. A fit is counted in reads of X."""
    share = result.speedup(result.limit.name) if result.limit else None
    if not result.limit or not share:
        return ""
    if result.limit.name == ONE_READ and share < 0.5:
        return f"as long as {1 / share:,.0f} reads of X"
    return f"{share:,.0%} of {result.limit.name}"


def verdict(result: Result, target: float, rival: str | None = None) -> str:
    ratio = result.speedup(rival)
    if not result.is_right:
        return "WRONG"
    return "" if ratio is None else "met" if ratio >= target else "SLOWER" if ratio < 1 <= target else "SHORT"


def details(result: Result) -> str:
    rows = [
        ["  " + name, duration(timing), megabytes(timing), timing.fault or ""]
        for name, timing in result.timings.items()
    ]
    rows[0][3] = rows[0][3] or share_of_limit(result)
    return aligned(rows)


def overview(results: Mapping[str, Result]) -> Rows:
    rows = [["Workload", "fastclf", "Fastest peer", "Its time", "Ratio", "Target", "Verdict", "Rate"]]
    for name, result in results.items():
        _, target, _, also = WORKLOADS[name]
        peer = result.fastest_peer
        theirs = [peer, duration(result.timings[peer]), times(result.speedup())] if peer else ["none", "", ""]
        ours = [name, duration(result.timings[OURS])]
        rows.append([*ours, *theirs, f"{target:g}x", verdict(result, target), share_of_limit(result)])
        if also and (ratio := result.speedup(also[0])):
            rival, floor = also
            figures = [times(ratio), f"{floor:g}x", verdict(result, floor, rival)]
            rows.append(["", "", f"(against {rival})", "", *figures, ""])
        rows += _memory_rows(result, WORKLOADS[name].job.leaner_than)
    return rows


def _memory_rows(result: Result, rival: str | None) -> Rows:
    ours, theirs = result.timings[OURS], result.timings.get(rival or "")
    if theirs is None or ours.memory is None or theirs.memory is None:
        return []
    ratio = times(theirs.memory / ours.memory) if ours.memory else ""
    outcome = "met" if ours.memory < theirs.memory else "SHORT"
    return [["", megabytes(ours), f"(memory, against {rival})", megabytes(theirs), ratio, "1x", outcome, ""]]


def aligned(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def markdown(rows: Rows) -> str:
    header, *body = ([" ".join(cell.replace("|", r"\|").split()) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])

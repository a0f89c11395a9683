"""Keeps the race's results, and writes the tables and the chart of the docs from them."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from . import machine, report
from .contest import Result, Timing
from .jobs import OURS
from .workloads import WORKLOADS

RESULTS = Path(__file__).with_name("results.json")
DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"met": "#2a78b8", "SHORT": "#e9a23b", "SLOWER": "#c8403a", "WRONG": "#555555"}
MEANINGS = {
    "met": "target met",
    "SHORT": "faster, but short of it",
    "SLOWER": "slower",
    "WRONG": "wrong answer",
}
REMARKS = {"SHORT": ", **missed**", "SLOWER": ", **missed**", "WRONG": ", **wrong answer**"}


def _records() -> dict[str, dict[str, Any]]:
    """By scale, then by workload."""
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def save(name: str, scale: float, result: Result) -> None:
    records = _records()
    setup = {"processor": machine.processor(), "versions": machine.versions()}
    records.setdefault(f"{scale:g}", {})[name] = setup | dataclasses.asdict(result)
    partial = RESULTS.with_suffix(".partial")
    partial.write_text(json.dumps(records, indent=1) + "\n")
    partial.replace(RESULTS)


def _results(records: dict[str, Any]) -> dict[str, Result]:
    return {
        name: Result(
            {contender: Timing(**timing) for contender, timing in record["timings"].items()},
            machine.Limit(*record["limit"]) if record["limit"] else None,
        )
        for name in WORKLOADS
        if (record := records.get(name))
    }


def _setups(records: dict[str, dict[str, Any]]) -> list[str]:
    """One paragraph for each machine or set of versions, so that merged runs never pass for one."""
    names: dict[str, list[str]] = {}
    for scale, by_name in records.items():
        for name, record in by_name.items():
            label = name if scale == "1" else f"{name} x{scale}"
            names.setdefault(f"on {record['processor']}, with {record['versions']}.", []).append(label)
    by_count = sorted(names, key=lambda setup: -len(names[setup]))
    exceptions = [f"Except {', '.join(names[setup])}: measured {setup}" for setup in by_count[1:]]
    return [f"Measured {setup}" for setup in by_count[:1]] + exceptions


def _table(results: dict[str, Result]) -> report.Rows:
    """The other peers, the memory and the rates stay in the file of results."""
    rows = [["Workload", "Work", "fastclf", "Fastest peer", "Ratio", "Target"]]
    for name, result in results.items():
        (job, target, *_), peer = WORKLOADS[name], result.fastest_peer
        verdict, ours = report.verdict(result, target), report.duration(result.timings[OURS])
        theirs = f"{peer} {report.duration(result.timings[peer])}" if peer else "none"
        goal = f"{target:g}x" + REMARKS.get(verdict, "")
        rows.append([name, str(job), ours, theirs, report.times(result.speedup()), goal])
    return rows


def _growth(base: dict[str, Result], scaled: dict[str, Result]) -> report.Rows:
    rows = [["Workload", "Time", "Growth", "Memory", "Memory before"]]
    for name, result in scaled.items():
        after, before = result.timings[OURS], base[name].timings[OURS] if name in base else Timing("missing")
        growth = after.seconds / before.seconds if after.seconds and before.seconds else None
        seconds = report.duration(after) + ("" if result.is_right else REMARKS["WRONG"])
        memory = map(report.megabytes, (after, before))
        rows.append([name, seconds, report.times(growth), *memory])
    return rows


def _draw(results: dict[str, Result], processors: str) -> None:
    from matplotlib.figure import Figure

    ratios = {name: ratio for name, result in results.items() if (ratio := result.speedup())}
    if not ratios:
        return
    targets = {name: WORKLOADS[name].target for name in ratios}
    figure = Figure(figsize=(8, 1.6 + 0.26 * len(ratios)), layout="constrained")
    ax = figure.subplots()
    ax.plot(list(targets.values()), range(len(ratios)), "k|", markersize=11, label="target")
    for verdict, colour in COLOURS.items():
        bars = [
            (i, ratios[n]) for i, n in enumerate(ratios) if report.verdict(results[n], targets[n]) == verdict
        ]
        if bars:
            places, lengths = [i for i, _ in bars], [ratio - 1 for _, ratio in bars]
            ax.barh(places, lengths, 0.65, left=1, color=colour, label=MEANINGS[verdict])
    for i, (name, ratio) in enumerate(ratios.items()):
        text = f"  {report.times(ratio)} {results[name].fastest_peer}"
        ax.text(max(ratio, targets[name]), i, text, va="center", fontsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    ax.minorticks_off()
    ax.set_yticks(range(len(ratios)), list(ratios))
    ax.set_xlim(0.9 * min(1, *ratios.values()), 4 * max(*ratios.values(), *targets.values()))
    ax.set(ylim=(len(ratios) - 0.4, -0.6), xlabel=f"the fastest peer's time over fastclf's, on {processors}")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    save_picture(figure, "speed.svg")


def save_picture(figure: Any, name: str) -> None:
    """The same results give the same file."""
    import matplotlib as mpl

    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastclf"}):
        figure.savefig(DOCS / name, metadata={"Date": None})


def markers(program: str) -> tuple[str, str]:
    return f"<!-- written by benchmarks.{program} --write -->", f"<!-- end of benchmarks.{program} -->"


def replace_section(program: str, paragraphs: list[str]) -> None:
    """Rewrite the part of the page that a program owns."""
    page, (first, last) = DOCS / "performance.md", markers(program)
    head, begin, rest = page.read_text().partition(first)
    _, end, tail = rest.partition(last)
    if not end:
        raise SystemExit(f"{page} lacks the lines {first} and {last}.")
    page.write_text("\n\n".join([head + begin, *paragraphs, end + tail]))


def update_docs() -> None:
    records = _records()
    base = _results(records.get("1", {}))
    parts = _setups(records)
    if base:
        _draw(base, " and ".join(sorted({records["1"][name]["processor"] for name in base})))
        parts += ["![The ratio to the fastest peer on each workload](speed.svg)"]
        parts += [report.markdown(_table(base))]
        if absent := [name for name in WORKLOADS if name not in base]:
            parts += [f"Not measured: {', '.join(absent)}."]
    for scale in sorted(records.keys() - {"1"}, key=float):
        parts += [
            f"### With {scale} times the rows",
            report.markdown(_growth(base, _results(records[scale]))),
        ]
    replace_section("race", parts)

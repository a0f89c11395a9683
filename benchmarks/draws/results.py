"""The outcomes of a round, as text and as the picture of docs/performance.md."""

import statistics
from collections.abc import Sequence

from .. import machine, publish, report
from .timing import Outcome

COLOURS = {"neighbours": "#2a78b8", "logistic": "#e9a23b", "least squares": "#4a9a62"}


def line(outcome: Outcome) -> str:
    times = f"{1e3 * outcome.ours:9.2f} ms {1e3 * outcome.theirs:9.2f} ms"
    remark = f" ({outcome.remark})" if outcome.remark else ""
    return f"{outcome.job.index:4} {report.times(outcome.ratio):>8} {times}  {outcome.job}{remark}"


def overview(outcomes: Sequence[Outcome]) -> report.Rows:
    groups = {"all": list(outcomes)}
    groups |= {name: [o for o in outcomes if o.job.family == name] for name in COLOURS}
    for container in sorted({o.job.container for o in outcomes}):
        groups[f"input: {container}"] = [o for o in outcomes if o.job.container == container]
    rows = [["Draws", "Count", "Geometric mean", "Least", "Median", "Most", "Losses"]]
    for name, group in groups.items():
        if ratios := [outcome.ratio for outcome in group]:
            figures = (f(ratios) for f in (statistics.geometric_mean, min, statistics.median, max))
            rows.append(
                [name, str(len(ratios)), *map(report.times, figures), str(sum(r < 1 for r in ratios))]
            )
    return rows


def _draw_picture(outcomes: Sequence[Outcome]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    ax = figure.subplots()
    for family, colour in COLOURS.items():
        points = [(o.theirs, o.ratio) for o in outcomes if o.job.family == family]
        ax.scatter(*zip(*points, strict=True), s=16, color=colour, label=family)
    mean = statistics.geometric_mean(outcome.ratio for outcome in outcomes)
    ax.axhline(1, color="black", linewidth=0.8)
    ax.axhline(mean, color="grey", linestyle=":", label=f"geometric mean, {report.times(mean)}")
    ax.set(xscale="log", yscale="log", xlabel="scikit-learn's time", ylabel="its time over fastclf's")
    ax.xaxis.set_major_formatter(
        lambda seconds, _: f"{seconds:g} s" if seconds >= 1 else f"{1e3 * seconds:g} ms"
    )
    ax.yaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}x")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    publish.save_picture(figure, "draws.svg")


def update_docs(outcomes: Sequence[Outcome]) -> None:
    _draw_picture(outcomes)
    losses = [["Draw", "Job", "fastclf", "Ratio", "Remark"]] + [
        [str(o.job.index), str(o.job), report.duration_text(o.ours), report.times(o.ratio), o.remark]
        for o in outcomes
        if o.ratio < 1
    ]
    parts = [
        f"Seed {outcomes[0].job.seed}, on {machine.processor()}.",
        "![Each draw's ratio, against the time that scikit-learn took](draws.svg)",
        report.markdown(overview(outcomes)),
        report.markdown(losses) if len(losses) > 1 else "No draw was lost.",
    ]
    publish.replace_section("draws", parts)

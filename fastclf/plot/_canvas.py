"""What all the pictures share: their Axes, colours, legends and labels."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from fastclf.kernels._runtime.compile import Array

MAX_LEGEND_CLASSES = 12
GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1, "zorder": 1}
COMPACT: dict[str, Any] = {"frameon": False, "fontsize": "small", "columnspacing": 1, "handlelength": 1}


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # chooses a window system, which a caller with its own Axes may not want

    return pyplot.subplots(layout="constrained")[1]


def as_text(value: Any) -> str:
    """A user's label, kept from being read as a formula between dollar signs."""
    return str(value).replace("$", r"\$")


def palette(count: int) -> Array:
    if count <= 10:
        return mpl.colormaps["tab10"](np.arange(count))
    return mpl.colormaps["turbo"](np.linspace(0.05, 0.95, count))


def add_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any], **placement: Any) -> None:
    if 1 <= len(handles) <= MAX_LEGEND_CLASSES:
        # Before 3.10, matplotlib leaves out an entry whose label starts with an underscore.
        legend = ax.legend(handles, [""] * len(handles), **placement)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(as_text(label))


def add_legend_above(ax: Axes, handles: Sequence[Any], labels: Sequence[Any]) -> None:
    """For a picture that can fill all of its Axes."""
    add_legend(ax, handles, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, **COMPACT)


def dodged(count: int, position: int, of: int) -> Array:
    """Places near 0 to `count` - 1 for one of several series, so that their marks do not overlap."""
    return np.arange(count) + 0.7 * ((position + 0.5) / of - 0.5)


def set_names(ax: Axes, names: Sequence[str], places: Sequence[int]) -> None:
    """Along the horizontal axis, turned if they would run together."""
    is_crowded = len(names) * (max(map(len, names)) + 1) > 50
    ax.set_xticks(places, names, rotation=90 if is_crowded else 0)

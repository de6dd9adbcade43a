"""The one kind of plot that the project draws: differences, with their intervals."""

import pathlib
from collections.abc import Mapping

import matplotlib
from matplotlib import figure

from r3_keras import errors
from r3_keras.evaluation import metrics
from r3_keras.storage import files


def check_path(path: files.Path) -> None:
    """Refuses a name whose ending is no supported picture format."""
    errors.one_of((".png", ".svg", ".pdf"), **{"the plot's file ending": pathlib.Path(path).suffix})
    files.require_writable(path)


@matplotlib.rc_context({"text.parse_math": False, "font.size": 10})
def intervals(
    path: files.Path,
    panels: Mapping[str, Mapping[str, metrics.Interval]],
    label: str,
    *,
    lower_is_better: bool = True,
) -> None:
    """Draws a panel for each title, with a row for each labelled interval."""
    below, above = ("#1b7837", "#b2182b")[:: 1 if lower_is_better else -1]
    height = 1.2 + 0.33 * max(map(len, panels.values()))
    canvas = figure.Figure(figsize=(max(5.0 * len(panels), 7), height), layout="constrained")
    for axes, (title, rows) in zip(
        canvas.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for place, interval in enumerate(rows.values()):
            colour = below if interval.high < 0 else above if interval.low > 0 else "#666666"
            axes.plot([interval.low, interval.high], [place, place], color=colour, linewidth=2)
            axes.plot(interval.difference, place, "o", color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set(title=title, ylim=(len(rows) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=6)
        axes.spines[["top", "right"]].set_visible(False)
    canvas.supxlabel(label, fontsize=10)
    with files.atomic(path) as partial:
        canvas.savefig(partial, dpi=120)

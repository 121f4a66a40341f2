"""An evaluation's comparison plot."""

import io

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from core.metrics.evaluation import Report

BETTER = {
    "content_loss": "lower", "style_loss": "lower", "ssim": "higher",
    "lpips": "lower", "fid": "lower", "style_accuracy": "higher",
}  # fmt: skip


def plot(report: Report) -> bytes:
    """A PNG: a bar chart for each figure, above a confusion matrix for each source."""
    results = report["results"]
    first = next(iter(results.values()))
    shown = [key for key in BETTER if key in first]
    # A dollar sign in a folder's name is not the start of a formula.
    with rc_context({"text.parse_math": False}):
        figure = Figure((14, 3 + 4.5 * ("confusion" in first)), layout="constrained")
        heights = (2, 3) if "confusion" in first else (1,)
        top, *bottom = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for key, axes in zip(shown, top.subplots(1, len(shown), sharey=True), strict=True):
            bars = axes.barh(
                list(results),
                [figures[key] for figures in results.values()],
                color=[f"C{i}" for i in range(len(results))],
            )
            axes.bar_label(bars, fmt="%.3g", label_type="center", color="white")
            axes.set_title(f"{key}\n({BETTER[key]} is better)", fontsize=10)
        for panel in bottom:
            classes = report["classifier"]["classes"]
            for name, axes in zip(
                results, panel.subplots(1, len(results), squeeze=False)[0], strict=True
            ):
                axes.imshow(results[name]["confusion"], cmap="Blues", alpha=0.7)
                for (row, column), count in np.ndenumerate(results[name]["confusion"]):
                    axes.text(column, row, count, ha="center", va="center")
                axes.set_xticks(range(len(classes)), classes, rotation=45, ha="right")
                axes.set_yticks(range(len(classes)), classes)
                axes.set(title=name, xlabel="classified as", ylabel="style's class")
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png")
    return buffer.getvalue()

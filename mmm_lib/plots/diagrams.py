"""Diagrams of the idea, the design and the methods: Figures 1 to 3, drawn from a study."""

from collections.abc import Mapping, Sequence
from textwrap import fill

from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from mmm_lib.data.cohort import Cohort
from mmm_lib.models.sources.model import SourceModel
from mmm_lib.plots.style import METHOD_COLORS, METHOD_LABELS, new_figure, plain
from mmm_lib.plots.teaching import NEUTRAL, WIDTH

SOURCE, TARGET = NEUTRAL, "#b8860b"
Point = tuple[float, float]


class _Canvas:
    """Boxes and arrows, placed in inches from the top left."""

    def __init__(self, height: float, simulated: bool = False) -> None:
        size = (WIDTH, height + 0.25 if simulated else height)
        self.figure, (self.axes,) = new_figure(size=size, simulated=simulated)
        self.axes.set(xlim=(0, WIDTH), ylim=(height, 0))
        self.axes.set_axis_off()

    def box(self, at: Point, size: Point, text: str, color: str | None = None) -> None:
        corner = (at[0] - size[0] / 2, at[1] - size[1] / 2)
        shape, face = "round,pad=0,rounding_size=.06", to_rgba(color or "white", 0.2)
        self.axes.add_patch(FancyBboxPatch(corner, *size, shape, fc=face, ec=color or "0.5"))
        self.text(at, text)

    def text(self, at: Point, text: str, ha: str = "center", weight: str = "normal") -> None:
        self.axes.text(*at, plain(text), ha=ha, va="center", size=9.5, weight=weight)

    def arrow(self, start: Point, end: Point) -> None:
        style = {"arrowstyle": "-|>", "color": "0.2", "shrinkA": 1, "shrinkB": 1}
        self.axes.annotate("", end, start, arrowprops=style)


def idea() -> Figure:
    """Meta-matching in two rows: learn from many people, then adapt to a few."""
    canvas = _Canvas(2.9)
    canvas.text((0.05, 0.12), "1. Once, in large cohorts", "left", "bold")
    canvas.box((0.85, 0.7), (1.55, 0.7), "Brain scans of\nthousands", SOURCE)
    canvas.box((2.65, 0.7), (1.3, 0.7), "Train source\nmodels", SOURCE)
    canvas.box(
        (5.1, 0.7), (2.85, 0.7), "The phenotypes they measured:\nage, memory, mood, ...", SOURCE
    )
    canvas.arrow((1.63, 0.7), (2, 0.7))
    canvas.arrow((3.67, 0.7), (3.3, 0.7))
    canvas.arrow((2.65, 1.05), (2.65, 1.95))
    canvas.text((2.75, 1.45), "reused unchanged", "left")
    canvas.text((0.05, 1.72), "2. In your small study", "left", "bold")
    canvas.box((0.85, 2.3), (1.55, 0.7), "Brain scans of\na few dozen", TARGET)
    canvas.box((2.65, 2.3), (1.3, 0.7), "Predicted age,\nmemory, ...", SOURCE)
    canvas.box((4.25, 2.3), (1.16, 0.7), "Train a\nsmall model", TARGET)
    canvas.box((5.86, 2.3), (1.32, 0.7), "Your new\nphenotype", TARGET)
    for start, end in [(1.63, 2), (3.3, 3.67), (5.2, 4.83)]:
        canvas.arrow((start, 2.3), (end, 2.3))
    return canvas.figure


def _cohort_row(
    canvas: _Canvas, y: float, label: str, cohorts: Sequence[Cohort], color: str
) -> None:
    canvas.text((0.05, y), label, "left", "bold")
    width = 5.5 / len(cohorts)
    for index, cohort in enumerate(cohorts):
        counts = f"{len(cohort):,} people\n{cohort.scores().shape[1]} phenotypes"
        at = (1.05 + (index + 0.5) * width, y)
        canvas.box(at, (width - 0.1, 0.66), f"{cohort.name}\n{counts}", color)


def design(
    tiers: Sequence[Sequence[Cohort]], targets: Mapping[str, Cohort], *, simulated: bool
) -> Figure:
    """Figure 1: the sources by tier, the targets, and how a target is split."""
    rows = [
        (f"Sources,\ntier {level}" if start == 0 else "", tier[start : start + 4])
        for level, tier in enumerate(tiers)
        for start in range(0, len(tier), 4)
    ]
    bottom = 0.76 * len(rows)
    canvas = _Canvas(bottom + 2.3, simulated)
    for index, (label, cohorts) in enumerate(rows):
        _cohort_row(canvas, 0.38 + 0.76 * index, label, cohorts, SOURCE)
    canvas.arrow((3.8, bottom), (3.8, bottom + 0.45))
    canvas.text((3.9, bottom + 0.22), "trained models only", "left")
    _cohort_row(canvas, bottom + 0.8, "Targets", list(targets.values()), TARGET)
    canvas.arrow((3.8, bottom + 1.15), (3.8, bottom + 1.6))
    canvas.text((3.9, bottom + 1.37), "each split at random, many times", "left")
    canvas.text((0.05, bottom + 1.92), "One draw", "left", "bold")
    canvas.box((1.85, bottom + 1.92), (1.5, 0.55), "K people\nto adapt on", TARGET)
    canvas.box((4.6, bottom + 1.92), (3.8, 0.55), "Everyone else,\nto test on")
    return canvas.figure


def methods(sources: SourceModel) -> Figure:
    """Figure 2: what each method borrows from the sources, and what it fits on the K people."""

    def stacker(method: str, borrowed: str) -> tuple[str, str]:
        count = len(sources.feature_names(method))
        return fill(borrowed, 27), f"Kernel ridge on\n{count} predictions"

    first = "The network" if sources.network else "The ridge models of tier 0"
    rows = {
        "krr": ("", f"Kernel ridge on\n{sources.n_edges:,} edges"),
        "transfer": ("The network", "Its last two layers"),
        "stacking": stacker("stacking", first),
        "dataset_stacking": stacker(
            "dataset_stacking", "As above, and the ridge models of all sources"
        ),
        "multilayer": stacker("multilayer", "As above, and the second layer"),
    }
    if sources.network is None:
        del rows["transfer"]
    canvas = _Canvas(0.4 + 0.66 * len(rows))
    canvas.text((3.3, 0.15), "Trained on the sources", weight="bold")
    canvas.text((5.68, 0.15), "Fitted on K people", weight="bold")
    for index, (method, (borrowed, fitted)) in enumerate(rows.items()):
        y = 0.66 * (index + 1)
        canvas.text((0.05, y), fill(METHOD_LABELS[method], 10), "left", "bold")
        canvas.box((1.45, y), (0.55, 0.52), "FC")
        if borrowed:
            canvas.arrow((1.73, y), (2.15, y))
            canvas.box((3.3, y), (2.3, 0.52), borrowed, SOURCE)
        canvas.arrow((4.45 if borrowed else 1.73, y), (4.85, y))
        canvas.box((5.68, y), (1.66, 0.52), fitted, METHOD_COLORS[method])
    return canvas.figure


def layers(sources: SourceModel) -> Figure:
    """Figure 3: the base and second-layer predictions of each tier, and the stacker on all."""
    levels = sorted({cohort.tier for cohort in sources.cohorts})
    bottom = 0.4 + len(levels)
    canvas = _Canvas(bottom + 0.8)
    canvas.text((2.45, 0.15), "Base models read FC", weight="bold")
    canvas.text((5.2, 0.15), "The second layer reads predictions", weight="bold")
    earlier = 0
    for index, level in enumerate(levels):
        cohorts, y = [c for c in sources.cohorts if c.tier == level], 0.75 + index
        count = sum(len(cohort.phenotypes) for cohort in cohorts)
        names = (
            ", ".join(c.name for c in cohorts) if len(cohorts) < 5 else f"{len(cohorts)} cohorts"
        )
        canvas.text((0.05, y), f"Tier {level}\n{fill(names, 13)}", "left", "bold")
        base, n_base = f"{count} ridge predictions", count
        if cohorts[0].network is not None:
            base, n_base = f"{count} network and\n{base}", 2 * count
        canvas.box((2.45, y), (1.9, 0.6), base, SOURCE)
        if earlier:
            canvas.box((5.4, y), (2, 0.6), f"{earlier} inputs,\n{count} predictions", SOURCE)
            for above in range(index):
                canvas.arrow((3.4, 0.75 + above), (4.4, y - 0.15 + 0.15 * above / index))
        earlier += n_base
    total = len(sources.feature_names())
    frame = FancyBboxPatch((1.4, 0.35), 5.1, len(levels) - 0.2, "square,pad=0", fill=False, ls=":")
    canvas.axes.add_patch(frame)
    canvas.arrow((3.95, bottom - 0.25), (3.95, bottom + 0.15))
    stacker = f"Stacker on all {total} predictions,\nfitted on K target people"
    canvas.box((3.95, bottom + 0.45), (3.2, 0.6), stacker, METHOD_COLORS["multilayer"])
    return canvas.figure

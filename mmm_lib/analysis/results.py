"""The results of `analyze`, and their folder."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from mmm_lib.analysis.analysis_facts import analysis_facts
from mmm_lib.analysis.details import stacked
from mmm_lib.analysis.findings import Findings
from mmm_lib.analysis.importance import FDR
from mmm_lib.analysis.report import Report, figure_stem, marked, render, simulated_label, wrapped
from mmm_lib.analysis.study_model import SOURCES
from mmm_lib.models.sources.files import WEIGHTS
from mmm_lib.storage import PathLike, atomic_folder, write_table
from mmm_lib.storage.receipts import checksums

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARKER = "run.json"
TABLES = ("summary", "comparisons", "folds", "predictions", "sites", "confounds", "probabilities")


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Findings):
    """The results of `analyze`. Print it for the findings; a notebook shows its whole report.

    Every table is tidy, and starts with the column `phenotype`.

    Attributes
    ----------
    summary : DataFrame
        ``phenotype method n r cod p``, then the corrected p, more scores and their intervals.
    comparisons : DataFrame
        Paired differences between methods.
    folds, predictions : DataFrame
        Each fold's scores, and each held-out prediction.
    probabilities : DataFrame
        For two-valued phenotypes, each scan's held-out probability of the positive class.
    importance : dict of DataFrame
        `edges`, `parcels`, `stability`, and where known `networks` and `sources`.
    permuted_r : dict of ndarray
        For each phenotype, the main method's test statistic, and then that of each permutation.
    model : StudyModel
        What `predict` applies to new people.
    record : dict
        The content of ``run.json``.
    """

    def __repr__(self) -> str:
        return render("report.txt", **self._facts)

    def _repr_html_(self) -> str:
        return self._report.frame()

    @property
    def method(self) -> str:
        """The method that is interpreted and saved."""
        return self.summary["method"].iloc[0]

    @property
    def simulated(self) -> bool:
        """Whether the data or the source models are simulated."""
        return any(self.record["simulated"].values())

    @property
    def notes(self) -> list[str]:
        """Choices that the run made, and who was left out of each phenotype."""
        return [*self.context.notes, *self.context.left_out]

    @property
    def sites(self) -> pd.DataFrame:
        """The main method's accuracy at each site."""
        return stacked({name: found.sites for name, found in self.details.items()})

    @property
    def confounds(self) -> pd.DataFrame:
        """How far its predictions follow motion, age, sex, site and the number of frames."""
        return stacked({name: found.confounds for name, found in self.details.items()})

    def methods_paragraph(self) -> str:
        """A description of this run, for a paper."""
        return "\n\n".join(map(wrapped, self._facts["methods_text"]))

    def html(self) -> str:
        """The content of ``report.html``."""
        return self._report.html()

    def plot_accuracy(self) -> "Figure":
        """Each method's scores, with 95% intervals."""
        from mmm_lib.plots.study import plot_accuracy

        return self._marked(plot_accuracy(self.summary))

    def plot_predictions(self, phenotype: str) -> "Figure":
        """Held-out predictions against observations, and the permutation test."""
        return self._marked(self._details(phenotype).plot_predictions())

    def plot_classes(self, phenotype: str) -> "Figure":
        """The ROC curve and calibration of a two-valued phenotype."""
        return self._marked(self._details(phenotype).plot_classes())

    def plot_importance(self, phenotype: str) -> "Figure":
        """The importance of every edge and, where networks are known, of their blocks."""
        from mmm_lib.plots.anatomy import plot_importance

        tables = self.importance_of(phenotype)
        if (blocks := tables.get("networks")) is not None:
            blocks = blocks.assign(significant=blocks["q"] < FDR)
        edges = tables["edges"]["importance"].to_numpy()
        return self._marked(plot_importance(phenotype, edges, tables["parcels"], blocks))

    def plot_brain(self, phenotype: str) -> "Figure":
        """Glass brains of the strongest edges, and of each parcel's importance."""
        from mmm_lib.plots.anatomy import plot_brain

        if not self.has_coordinates:
            raise ValueError(
                "Expected an atlas with coordinates; the analysis had none. Run it with atlas=, "
                "such as atlas='schaefer200-17'."
            )
        tables = self.importance_of(phenotype)
        edges = tables["edges"]["importance"].to_numpy()
        return self._marked(plot_brain(phenotype, edges, tables["parcels"]))

    def _marked(self, figure: "Figure") -> "Figure":
        return marked(figure, simulated_label(**self.record["simulated"]))

    @cached_property
    def _facts(self) -> dict[str, Any]:
        return analysis_facts(self)

    @cached_property
    def _report(self) -> Report:
        figures: dict[str, Callable[[], Figure]] = {"accuracy": self.plot_accuracy}
        for number, (name, found) in enumerate(self.details.items(), 1):
            plots = {"predictions": self.plot_predictions, "importance": self.plot_importance}
            if found.classes:
                plots["classes"] = self.plot_classes
            if self.has_coordinates:
                plots["brain"] = self.plot_brain
            stem = figure_stem(number, name)
            figures |= {f"{stem}_{kind}": partial(plot, name) for kind, plot in plots.items()}
        return Report("analysis", self._facts, figures)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write every table and figure, the report, the model and ``run.json``; or nothing.

        Parameters
        ----------
        folder : path
            A new or empty folder.
        overwrite : bool
            Replace the unchanged files of earlier results there.
        """
        tables = {name: table for name in TABLES if len(table := getattr(self, name))}
        tables |= {f"importance/{kind}": table for kind, table in self.importance.items()}
        inputs = self.record["input_sha256"]
        with atomic_folder(folder, overwrite=overwrite, marker=MARKER, inputs=inputs) as out:
            (out / "importance").mkdir()
            (out / "figures").mkdir()
            for name, table in tables.items():
                write_table(table.assign(simulated=self.simulated), out / f"{name}.tsv")
            for name, content in self._report.images.items():
                (out / "figures" / name).write_bytes(content)
            self.model.save(out / "model")
            record: dict[str, Any] = self.record | {"notes": self.notes}
            if self.model.sources is not None:
                weights = checksums(out / "model")[f"{SOURCES}/{WEIGHTS}"]
                record["sources"] = record["sources"] | {"weights_sha256": weights}
            cited = map(wrapped, self._facts["references"])
            texts = {
                "report.html": self.html(),
                "report.txt": repr(self),
                "methods.txt": "\n\n".join([self.methods_paragraph(), "References", *cited]),
                MARKER: json.dumps(record, indent=1, ensure_ascii=False),
            }
            for name, text in texts.items():
                (out / name).write_text(text + "\n", encoding="utf-8")

"""The results of `analyze`, and their folder."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mmm_lib.analysis import report
from mmm_lib.analysis.plan import Plan
from mmm_lib.analysis.study_model import SOURCES, StudyModel
from mmm_lib.data.account import Account
from mmm_lib.models.sources.files import WEIGHTS
from mmm_lib.storage import PathLike, atomic_folder, checksum, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARKER = "run.json"


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """Print it for the findings. Every table is tidy, and starts with the column `phenotype`.

    Attributes
    ----------
    summary : DataFrame
        ``phenotype method n r cod p``, then the corrected p, more scores and their intervals.
    comparisons : DataFrame
        Paired differences between methods.
    folds, predictions : DataFrame
        Each fold's scores, and each held-out prediction.
    importance : dict of DataFrame
        `edges`, `stability`, and where known `networks` and `sources`.
    permuted_r : dict of ndarray
        For each phenotype, the main method's test statistic, and then that of each permutation.
    model : StudyModel
    """

    plan: Plan
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    predictions: pd.DataFrame
    importance: dict[str, pd.DataFrame]
    permuted_r: dict[str, np.ndarray]
    model: StudyModel
    notes: list[str]
    record: dict[str, Any]
    account: Account | None

    def __repr__(self) -> str:
        return report.findings(self)

    @property
    def method(self) -> str:
        """The method that is interpreted and saved."""
        return self.summary["method"].iloc[0]

    @property
    def simulated(self) -> bool:
        """Whether the data or the source models are simulated."""
        return any(self.record["simulated"].values())

    def methods_paragraph(self) -> str:
        return report.methods_paragraph(self)

    def plot_accuracy(self) -> "Figure":
        from mmm_lib.plots.study import plot_accuracy

        return self._marked(plot_accuracy(self.summary))

    def plot_predictions(self, phenotype: str) -> "Figure":
        from mmm_lib.plots.study import plot_predictions

        table = _rows(self.predictions, phenotype)
        model = self.model.phenotypes[phenotype]
        return self._marked(
            plot_predictions(
                table[table["method"] == self.method],
                self.permuted_r.get(phenotype),
                classes=model.classes,
                adjusted=bool(model.levels),
            )
        )

    def plot_importance(self, phenotype: str) -> "Figure":
        from mmm_lib.plots.study import plot_importance

        tables = {kind: _rows(table, phenotype) for kind, table in self.importance.items()}
        return self._marked(plot_importance(tables, self.method))

    def _marked(self, figure: "Figure") -> "Figure":
        if self.simulated:
            label = report.simulated_label(**self.record["simulated"])
            figure.suptitle(label, x=0.995, ha="right", color="#9a3412", size=9, weight="bold")
        return figure

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write every table and figure, the report, the model and ``run.json``; or nothing."""
        names = ("summary", "comparisons", "folds", "predictions")
        tables = {name: getattr(self, name) for name in names}
        tables |= {f"importance/{kind}": table for kind, table in self.importance.items()}
        with atomic_folder(Path(folder).expanduser(), overwrite=overwrite, marker=MARKER) as out:
            (out / "importance").mkdir()
            (out / "figures").mkdir()
            for name, table in tables.items():
                write_table(table.assign(simulated=self.simulated), out / f"{name}.tsv")
            self.plot_accuracy().savefig(out / "figures/accuracy.png", dpi=200)
            for number, name in enumerate(self.model.phenotypes, 1):
                stem = f"{number}_" + re.sub(r"\W+", "_", name, flags=re.ASCII)[:60]
                self.plot_predictions(name).savefig(
                    out / f"figures/{stem}_predictions.png", dpi=200
                )
                self.plot_importance(name).savefig(out / f"figures/{stem}_importance.png", dpi=200)
            self.model.save(out / "model")
            record: dict[str, Any] = self.record | {"notes": self.notes}
            if self.model.sources is not None:
                weights = checksum(out / "model" / SOURCES / WEIGHTS)
                record["sources"] = record["sources"] | {"weights_sha256": weights}
            texts = {
                "report.txt": report.findings(self),
                "methods.txt": self.methods_paragraph(),
                MARKER: json.dumps(record, indent=1, ensure_ascii=False),
            }
            for name, text in texts.items():
                (out / name).write_text(text + "\n", encoding="utf-8")


def _rows(table: pd.DataFrame, phenotype: str) -> pd.DataFrame:
    rows = table[table["phenotype"] == phenotype]
    if rows.empty:
        analysed = list(table["phenotype"].unique())
        raise ValueError(f"Expected a phenotype among {analysed}; got {phenotype!r}.")
    return rows

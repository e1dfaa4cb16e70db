"""The report of `predict`: how a saved model did in new people."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mmm_lib import __version__
from mmm_lib.analysis.background import Background, find_background
from mmm_lib.analysis.design import Design
from mmm_lib.analysis.details import Details, stacked
from mmm_lib.analysis.held_out import HeldOut
from mmm_lib.analysis.probabilities import mean_roc
from mmm_lib.analysis.report import (
    ALPHA,
    Report,
    figure_stem,
    marked,
    paragraphs,
    references,
    simulated_label,
)
from mmm_lib.analysis.study_facts import method_as_done, source_facts, study_facts
from mmm_lib.analysis.study_model import PhenotypeModel, StudyModel
from mmm_lib.analysis.two_valued import probability
from mmm_lib.data.account import Count
from mmm_lib.data.cohort import Cohort

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class PredictionReport:
    """The page, and the table of accuracy at each site."""

    page: Report
    sites: pd.DataFrame

    def html(self) -> str:
        return self.page.html()

    def _repr_html_(self) -> str:
        return self.page.frame()

    def files(self, stem: str) -> dict[str, bytes]:
        """The content of each file that goes beside the predictions ``STEM.tsv``."""
        figures = {name: svg for name, svg in self.page.images.items() if name.endswith(".svg")}
        return {f"{stem}_report.html": self.html().encode()} | {
            f"{stem}_figures/{name}": content for name, content in figures.items()
        }


def prediction_report(
    *,
    cohort: Cohort,
    model: StudyModel,
    table: pd.DataFrame,
    scores: pd.DataFrame,
    designs: Mapping[str, Design],
    permuted_r: Mapping[str, np.ndarray],
    site: str | None,
    notes: Sequence[str],
    coverage: float,
    overlap_checked: bool,
    n_excluded: int,
) -> PredictionReport:
    """Report on the phenotypes of `scores`.

    `table` has a row for each phenotype and scan of `cohort`, in order. `n_excluded` of those
    scans trained the model, and are in no design. `notes` name nobody.
    """
    rows = scores.to_dict("records")
    fitted = {row["phenotype"]: model.phenotypes[row["phenotype"]] for row in rows}
    covariates = list(designs[rows[0]["phenotype"]].covariates.levels)
    background = find_background(cohort, site, covariates)
    details = [
        _details(name, table, designs[name], fitted[name], background, permuted_r[name])
        for name in fitted
    ]
    scored = np.unique(np.concatenate([designs[name].rows for name in fitted]))
    study = study_facts(cohort, cohort.atlas, details, scored)
    if n_excluded:
        step = "Trained the model or its sources"
        study["counts"].append(asdict(Count(step, n_excluded, len(cohort) - n_excluded)))
    sources, method = model.sources, method_as_done(rows[0]["method"], model.sources)
    label = simulated_label(
        model.simulated or cohort.simulated, bool(sources and sources.simulated)
    )
    sizes = [phenotype.n_people for phenotype in fitted.values()]
    phenotypes = [
        found.facts()
        | {
            "stem": figure_stem(number, found.name),
            "n_scans": len(found.held_out.rows),
            "main": row,
            "found": row["p"] < ALPHA and row["r"] > 0,
        }
        for number, (found, row) in enumerate(zip(details, rows, strict=True), 1)
    ]
    facts: dict[str, Any] = {
        "study": study,
        "phenotypes": phenotypes,
        "sources": source_facts(sources),
        "simulated": label,
        "covariates": covariates,
        "label": method.label,
        "description": method.description,
        "n_fitted": sorted({min(sizes), max(sizes)}),
        "coverage": coverage,
        "overlap_checked": overlap_checked,
        "n_excluded": n_excluded,
        "permutations": len(permuted_r[details[0].name]) - 1,
        "notes": list(notes),
        "version": __version__,
    }
    figures: dict[str, Callable[[], Figure]] = {}
    for y, found in zip(phenotypes, details, strict=True):
        y["findings"] = paragraphs("prediction_findings", y=y, **facts)
        figures[f"{y['stem']}_predictions"] = partial(_draw, found.plot_predictions, label)
        if found.classes:
            figures[f"{y['stem']}_classes"] = partial(_draw, found.plot_classes, label)
    methods = paragraphs("prediction_methods", **facts)
    facts |= {"methods_text": methods, "references": references(" ".join(methods))}
    facts["nothing_found"] = paragraphs("nothing_found", **facts)
    sites = stacked({found.name: found.sites for found in details}).assign(simulated=bool(label))
    return PredictionReport(Report("prediction", facts, figures), sites)


def _draw(plot: Callable[[], "Figure"], label: str) -> "Figure":
    return marked(plot(), label)


def _details(
    name: str,
    table: pd.DataFrame,
    design: Design,
    fitted: PhenotypeModel,
    background: Background,
    permuted_r: np.ndarray,
) -> Details:
    scans = table[table["phenotype"] == name].iloc[design.rows]
    predicted, baseline = scans["predicted"].to_numpy(), scans["baseline"].to_numpy()
    held_out = HeldOut.of_new_cohort(design, predicted, baseline)
    declared = list(design.covariates.levels)
    details = Details(name, held_out, background, declared, fitted.classes, permuted_r)
    if not fitted.classes:
        return details
    low, high = fitted.classes.values()
    positive = design.phenotype == high
    roc = mean_roc([(positive, predicted, design.weights)]).to_frame(fitted.connectivity.method)
    if fitted.calibration is None:
        return replace(details, roc=roc)
    columns = {
        "positive": positive,
        "probability": probability(predicted, fitted.calibration),
        "class_share": (fitted.mean - low) / (high - low),
        "weight": design.weights,
    }
    return replace(details, roc=roc, probabilities=pd.DataFrame(columns))

"""An analysis in words: its findings, and a methods paragraph for a paper."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pandas as pd

from mmm_lib.analysis.cross_validation import COVARIATES
from mmm_lib.models.methods import WITHOUT_SOURCES

if TYPE_CHECKING:
    from mmm_lib.analysis.results import Analysis

ALPHA = 0.05
NO_SOURCES = (
    "No source models were given, so only the baselines ran: this is not meta-matching. Get source "
    "models with `mmm import-released` (the authors' own, for 419 parcels) or `mmm train` (your "
    "large cohorts), and give their folder with --sources."
)
DESCRIPTIONS = {
    "bayesian": "meta-matching with a Bayesian stacker, which averages Gaussian-process "
    "regressions on the source predictions and on connectivity with log-scaled eigenvalues",
    "multilayer": "multilayer meta-matching (Chen et al. 2024)",
    "dataset_stacking": "meta-matching with dataset stacking (Chen et al. 2024)",
    "stacking": "meta-matching with stacking (He et al. 2022)",
    "krr": "kernel ridge regression on connectivity with a correlation kernel",
    "bayesian_fc": "a source-free average of Gaussian-process regressions on connectivity with "
    "log-scaled eigenvalues",
    COVARIATES: "the covariates alone",
}


def simulated_label(data: bool, sources: bool) -> str:
    parts = ["data"] * data + ["source models"] * sources
    return f"Simulated {' and '.join(parts)}" if parts else ""


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 78, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def _p(value: float) -> str:
    return f"{value:.3f}" if value >= 0.00095 else f"{value:.0e}"


def _interval(row: pd.Series, score: str) -> str:
    return f"{row[score]:.2f} (95% CI {row[f'{score}_low']:.2f} to {row[f'{score}_high']:.2f})"


def findings(analysis: "Analysis") -> str:
    blocks = []
    if label := simulated_label(**analysis.record["simulated"]):
        blocks.append(f"{label}: these results are no evidence about real brains.")
    for name, rows in analysis.summary.groupby("phenotype", sort=False):
        model = analysis.model.phenotypes[name]
        title = f"{name}: {model.n_people} people"
        if (n_scans := rows["n_scans"].iloc[0]) > model.n_people:
            title += f", {n_scans} scans"
        if model.classes:
            title += "; {1} against {0}".format(*model.classes)
        shown = ["r", "cod", "p", *["r_total", "cod_total"] * bool(model.levels)]
        shown += ["auc", "balanced_accuracy"] * bool(model.classes)
        table = rows.set_index("method")[shown].rename_axis(None).dropna(axis=1, how="all")
        lines = [title, textwrap.indent(table.to_string(float_format="{:.3f}".format), "  ")]
        lines += [wrapped(sentence, "  ") for sentence in _verdicts(analysis, rows)]
        blocks.append("\n".join(lines))
    if COVARIATES in set(analysis.summary["method"]):
        blocks.append(
            wrapped(
                "For the methods that use connectivity, r, cod and p are for what it adds to the "
                "covariates. The other scores are for the whole prediction, covariates included."
            )
        )
    notes = [*(str(analysis.account).splitlines() if analysis.account else []), *analysis.notes]
    notes += [NO_SOURCES] * (analysis.model.sources is None)
    if notes:
        blocks.append("\n".join(["Notes", *(wrapped(note, "  ") for note in notes)]))
    return "\n\n".join(blocks)


def _verdicts(analysis: "Analysis", rows: pd.DataFrame) -> Iterator[str]:
    main = rows.iloc[0]
    name, method = main["phenotype"], main["method"]
    claim = f"connectivity predicts {name}" + " beyond the covariates" * (
        COVARIATES in set(rows["method"])
    )
    accuracy = f"{method} r = {_interval(main, 'r')}"
    if pd.isna(main["p"]):
        yield f"Whether {claim} was not tested: {accuracy}."
    else:
        p = f"p = {_p(main['p'])}"
        if len(analysis.model.phenotypes) > 1:
            p += f", or {_p(main['p_corrected'])} corrected across phenotypes"
        found = main["p_corrected"] < ALPHA and main["r"] > 0
        verdict = "No evidence" + ", after correction," * bool(main["p"] < ALPHA and main["r"] > 0)
        yield f"{'Evidence' if found else verdict} that {claim}: {accuracy}, {p}."
    if analysis.model.sources is None:
        return
    pairs = analysis.comparisons.query("phenotype == @name and score == 'r'")
    meta = "bayesian" if method in WITHOUT_SOURCES else method
    # `bayesian` can beat `krr` through log-FC alone, which is no credit to the sources.
    baseline = "bayesian_fc" if meta == "bayesian" else "krr"
    pair = pairs[pairs[["method", "against"]].isin([meta, baseline]).all(axis=1)].iloc[0]
    gain, *ends = pair[["difference", "low", "high"]] * (1 if pair["method"] == meta else -1)
    verdict = "did not clearly help"
    own = rows.set_index("method").loc[meta]
    if gain <= 0 or own["r"] <= 0:
        verdict = "did not help"
    elif pair["p"] < ALPHA and not own["p"] >= ALPHA:
        verdict = "helped"
    yield (
        f"Meta-matching {verdict}: r of {meta} minus r of {baseline} is {gain:+.2f} "
        f"(95% CI {min(ends):+.2f} to {max(ends):+.2f}), paired p = {_p(pair['p'])}."
    )


def methods_paragraph(analysis: "Analysis") -> str:
    return wrapped(" ".join(_methods_sentences(analysis)))


def _methods_sentences(analysis: "Analysis") -> Iterator[str]:
    plan, model, summary = analysis.plan, analysis.model, analysis.summary
    phenotypes, sources = model.phenotypes, model.sources
    main, *others = summary["method"].unique()
    covariates = next(iter(phenotypes.values())).levels
    two_valued = [name for name, fitted in phenotypes.items() if fitted.classes]

    if label := simulated_label(**analysis.record["simulated"]):
        yield f"{label} were used."
    targets = _listed(f"{name} (n = {fitted.n_people})" for name, fitted in phenotypes.items())
    yield (
        f"We predicted {targets} from functional connectivity between {model.n_parcels} parcels, "
        f"using {DESCRIPTIONS[main]}."
    )
    if plan.where:
        yield f"Only participants with {_listed(plan.where)} were included."
    if sources is not None:
        cohorts = "simulated stand-ins for " * sources.simulated + _listed(
            cohort.name for cohort in sources.cohorts
        )
        yield (
            f"Source models trained on {cohorts} gave "
            f"{len(sources.feature_names())} predictions for each scan."
        )
    if others:
        rivals = _listed(DESCRIPTIONS[method] for method in others)
        yield f"On the same folds we compared it with {rivals}."
    if plan.leave_site_out:
        yield f"Accuracy was estimated by leaving out each site ({model.site}) in turn."
    else:
        yield (
            f"Accuracy was estimated by {plan.repeats} repeat{'s' * (plan.repeats > 1)} of "
            f"{plan.folds}-fold cross-validation"
            + (f", stratified for {_listed(two_valued)}." if two_valued else ".")
        )
    if (summary["n_scans"] > summary["n"]).any():
        yield "All scans of a participant shared a fold, and each participant counted once."
    if plan.groups:
        yield f"Participants with the same {plan.groups} shared a fold."
    if covariates:
        yield (
            f"We regressed {_listed(covariates)} out of each phenotype by least squares, fitted on "
            "the training folds only, and predicted the remainder."
        )
    yield (
        "Pearson's r was computed within each test fold and averaged; the coefficient of "
        "determination was taken against the "
        + ("covariates' prediction." if covariates else "training mean.")
    )
    if two_valued:
        yield (
            "Two-valued phenotypes were also scored by the area under the ROC curve and by "
            "balanced accuracy"
            + ", with the covariates' contribution included" * bool(covariates)
            + "."
        )
    yield (
        "Confidence intervals and paired comparisons used the corrected resampled t-test (Nadeau "
        "and Bengio 2003)"
        + "; each method's intervals were widened where permutations varied more"
        * bool(plan.permutations)
        + "."
    )
    if plan.permutations:
        unit = "groups of equal size" if plan.groups else "participants"
        shuffled = "the residuals (Freedman and Lane 1983)" if covariates else "the phenotype"
        blind = ", on unstratified folds," * bool(two_valued and not plan.leave_site_out)
        yield (
            f"One-sided p-values came from repeating the whole procedure{blind} for "
            f"{plan.permutations:,} permutations of {shuffled}, exchanging whole {unit}"
            f"{' within sites' * bool(plan.site)}."
        )
        if len(phenotypes) > 1:
            yield (
                f"They were corrected across the {len(phenotypes)} phenotypes by the step-down "
                "maximum statistic (Westfall and Young 1993)."
            )
    yield (
        "The importance of a feature was its covariance with the prediction (Haufe et al. 2014). "
        f"We used mmm_lib {analysis.record['versions']['mmm_lib']}, with seed "
        f"{analysis.record['seed']}."
    )

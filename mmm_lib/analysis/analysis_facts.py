"""An `Analysis` as plain data for the templates."""

import re
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from mmm_lib.analysis.details import Details
from mmm_lib.analysis.findings import Findings
from mmm_lib.analysis.importance import ROWS_SHOWN, importance_facts
from mmm_lib.analysis.report import (
    ALPHA,
    figure_stem,
    paragraphs,
    references,
    simulated_label,
)
from mmm_lib.analysis.study_facts import method_as_done, source_facts
from mmm_lib.models.methods import get_method
from mmm_lib.models.sources.model import SourceModel

COVARIATES_ALONE = {"label": "Covariates alone", "description": "the covariates alone"}
# What source cohorts call the columns that `find_background` recognises.
SOURCE_NAMES = {"age": {"age"}, "sex": {"sex", "gender", "female", "male"}}


def analysis_facts(analysis: Findings) -> dict[str, Any]:
    model, plan, context = analysis.model, analysis.plan, analysis.context
    phenotypes = [
        _phenotype(analysis, number, details)
        for number, details in enumerate(analysis.details.values(), 1)
    ]
    fitted = model.phenotypes.values()
    curved = (name for y in fitted for name, knots in y.covariates.knots.items() if len(knots) > 2)
    facts = {
        "study": context.study,
        "phenotypes": phenotypes,
        "sources": source_facts(model.sources),
        "overlap_checked": context.overlap_checked,
        "simulated": simulated_label(**analysis.record["simulated"]),
        "plan": plan.model_dump(),
        "by_default": context.by_default,
        "covariates": list(next(iter(fitted)).levels),
        "curved": list(dict.fromkeys(curved)),
        "methods": [_method(name, model.sources) for name in analysis.summary["method"].unique()],
        "located": analysis.has_coordinates,
        "has_networks": "networks" in analysis.importance,
        "version": analysis.record["versions"]["mmm_lib"],
        "seed": analysis.record["seed"],
    }
    for y in phenotypes:
        y["findings"] = paragraphs("findings", y=y, **facts)
    methods = paragraphs("methods", **facts)
    return facts | {
        "nothing_found": paragraphs("nothing_found", **facts),
        "methods_text": methods,
        "references": references(" ".join(methods)),
        "notes": [*context.notes, *paragraphs("notes", **facts)],
        "named_notes": [*str(analysis.account or "").splitlines(), *context.left_out],
    }


def _method(name: str, sources: SourceModel | None) -> dict[str, str]:
    if name == "covariates":
        return COVARIATES_ALONE
    method, done = get_method(name), method_as_done(name, sources)
    label = method.label if done is method else f"{method.label} (here, {done.label.lower()})"
    return {"label": label, "description": done.description}


def _phenotype(analysis: Findings, number: int, details: Details) -> dict[str, Any]:
    name, sources = details.name, analysis.model.sources
    rows = analysis.summary[analysis.summary["phenotype"] == name].set_index("method", drop=False)
    main, tables = rows.iloc[0], analysis.importance_of(name)
    shown = ["r", "cod", "p"]
    if details.declared:
        shown += ["r_total", "cod_total"]
    shown += ["auc", "balanced_accuracy"] if details.classes else ["mae"]
    table = rows[shown].rename_axis(None).dropna(axis=1, how="all")
    match = analysis.context.matches.get(name)
    found = bool(main["p_corrected"] < ALPHA and main["r"] > 0)
    facts = details.facts() | {
        "stem": figure_stem(number, name),
        "n_scans": main["n_scans"],
        "main": main.to_dict(),
        "rows": rows.to_dict("records"),
        "table": table.to_string(float_format="{:.3f}".format),
        "found": found,
        "readable": found or pd.isna(main["p"]),
        "importance": importance_facts(tables),
        "match": match and asdict(match),
        "gain": None,
    }
    if sources is None:
        return facts
    return facts | {
        "gain": _gain(rows, analysis.comparisons[analysis.comparisons["phenotype"] == name]),
        "sources": _strongest_sources(tables["sources"], sources),
        "same_in_sources": _same_in_sources(details, sources),
    }


def _gain(rows: pd.DataFrame, comparisons: pd.DataFrame) -> dict[str, Any]:
    """The first method that reads the sources, against the one that shows what they add."""
    method = next(m for m in map(get_method, rows["method"]) if m.reads_sources)
    pairs = comparisons[comparisons["score"] == "r"]
    pair = pairs[pairs[["method", "against"]].isin([method.name, method.baseline]).all(axis=1)]
    sign = 1 if pair["method"].iloc[0] == method.name else -1
    difference, *ends = sign * pair[["difference", "low", "high"]].iloc[0]
    return {
        "method": method.name,
        "against": method.baseline,
        "difference": difference,
        "low": min(ends),
        "high": max(ends),
        "p": pair["p"].iloc[0],
        "r": rows["r"][method.name],
        "own_p": rows["p"][method.name],
    }


def _strongest_sources(outputs: pd.DataFrame, sources: SourceModel) -> list[dict[str, Any]]:
    """Each source phenotype once, by the model of it that matters most."""
    names = outputs["source"].str.replace(r"/(network|ridge|second_layer)/", "/", n=1, regex=True)
    ranked = outputs.assign(source=names).sort_values("importance", key=np.abs, ascending=False)
    strongest = ranked.drop_duplicates("source").head(ROWS_SHOWN)
    return strongest.merge(sources.describe(), on="source", how="left").to_dict("records")


def _same_in_sources(details: Details, sources: SourceModel) -> list[str]:
    """The source phenotypes that have the name of the target, or of one of its classes."""
    names = {details.name, *(details.classes or ())}
    for role, spellings in SOURCE_NAMES.items():
        if role in details.background and details.background[role].name == details.name:
            names |= spellings
    keys = set(map(_key, names))
    return [
        f"{c.name}/{name}" for c in sources.cohorts for name in c.phenotypes if _key(name) in keys
    ]


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()

"""Scores for a phenotype with two values, such as a diagnosis."""

import numpy as np
from sklearn.metrics import roc_auc_score


def class_scores(
    positive: np.ndarray, predictions: np.ndarray, threshold: float, weights: np.ndarray
) -> dict[str, float]:
    """AUC and balanced accuracy; NaN if only one class is present.

    The `threshold` that weighs both classes equally is the training people's mean.
    """
    if positive.all() or not positive.any():
        return {"auc": np.nan, "balanced_accuracy": np.nan}
    right = (predictions > threshold) == positive
    recalls = [np.average(right[side], weights=weights[side]) for side in (positive, ~positive)]
    return {
        "auc": float(roc_auc_score(positive, predictions, sample_weight=weights)),
        "balanced_accuracy": float(np.mean(recalls)),
    }

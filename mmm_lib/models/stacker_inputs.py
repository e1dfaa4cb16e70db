"""What `bayesian` reads of the sources: their pooled models if they have any, else the paper's."""

import numpy as np

from mmm_lib.models.features import Features, log_fc_edges, source_outputs
from mmm_lib.models.sources.model import SourceModel


def stacker_inputs(features: Features) -> np.ndarray:
    """Shape (n_scans, n_inputs): the predictions of `prediction_names`, then geometry scores."""
    sources = features.sources
    if sources is None or sources.pooled is None:
        return features.values(source_outputs)
    if sources.mapping is None:
        return sources.pooled.predict(features.values(log_fc_edges))
    return sources.predict_pooled(features.edges)


def prediction_names(sources: SourceModel) -> list[str]:
    """The first columns of `stacker_inputs`. Any further ones predict no phenotype."""
    return sources.feature_names() if sources.pooled is None else list(sources.pooled.names)

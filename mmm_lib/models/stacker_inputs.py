"""What `bayesian` reads of the sources: their pooled models if they have any, else the paper's."""

import numpy as np

from mmm_lib.data.connectivity import row_blocks
from mmm_lib.models.features import Features, log_fc_edges, source_outputs
from mmm_lib.models.log_fc import log_fc
from mmm_lib.models.sources.model import SourceModel

SCANS_A_BLOCK = 64


def stacker_inputs(features: Features) -> np.ndarray:
    """Shape (n_scans, n_inputs): the predictions of `prediction_names`, then geometry scores."""
    sources = features.sources
    if sources is None or sources.pooled is None:
        return features.values(source_outputs)
    if sources.mapping is None:
        return sources.pooled.predict(features.values(log_fc_edges))
    blocks = row_blocks(features.edges, SCANS_A_BLOCK * features.edges.shape[1])
    mapped = (sources.to_source_atlas(features.edges[rows]) for rows in blocks)
    return np.vstack([sources.pooled.predict(log_fc(block)) for block in mapped])


def prediction_names(sources: SourceModel) -> list[str]:
    """The first columns of `stacker_inputs`. Any further ones predict no phenotype."""
    return sources.feature_names() if sources.pooled is None else list(sources.pooled.names)

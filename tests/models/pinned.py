"""The inputs of `pinned_predictions.tsv`, stored or made by hand so that they never move.

The sources are simulated. They and the predictions were written by version 0.2.0.
"""

from pathlib import Path

import numpy as np

import mmm_lib as mmm

FOLDER = Path(__file__).parent
N_TRAINING = 24


def pinned_study():
    sources = mmm.SourceModel.load(FOLDER / "pinned_sources")
    rng = np.random.default_rng(0)
    mean = mmm.to_matrix(sources.mean_fc * 1.5 + 0.2)
    strengths, modes = np.linalg.eigh(mean)
    mixing = modes * np.sqrt(np.maximum(strengths, 0.05))
    scans = rng.normal(size=(32, 60, sources.n_parcels)) @ mixing.T
    fc = mmm.vectorize([mmm.connectivity(scan) for scan in scans])
    signal = sources.transform(fc).iloc[:, 0].to_numpy()
    y = signal / signal.std() + 5 * fc[:, 3] + rng.normal(size=len(fc))
    return sources, fc, y

"""The one check of what was read: are these correlation matrices, in our edge order?

A correlation matrix has no negative eigenvalue. A matrix of partial correlations has none above 2,
because 2I minus it is a scaled precision matrix. Tangent values average to 0 over the people.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmm_lib.data.account import Account
from mmm_lib.data.cohort import PEARSON
from mmm_lib.data.connectivity import count_parcels, release_pages, row_blocks, to_matrix
from mmm_lib.data.parcel_order import upper_places
from mmm_lib.data.reading.edges import KEEP_THEM, MAX_R, SAY_WHICH, Origin, largest
from mmm_lib.data.reading.limits import BLOCK_VALUES
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.reading.scans import Scans

AS_GIVEN, PARTIAL = "values as given", "partial correlation"
NAMED = {"partial|pcorr": PARTIAL, "precision": "precision", "tangent": "tangent"}
USUAL_Z = 5  # r of 0.9999
OR_SERIES = f"For one person's time series, give {option('orientation', 'time_in_rows')}."
TRUST_THEM = f"If you know that they are r, give {option('measure', 'pearson')}."


class Finding(NamedTuple):
    measure: str
    message: str


def check_measure(
    scans: Scans, rows: np.ndarray, ids: Sequence[str], options: ReadOptions, account: Account
) -> str:
    """What some rows measure: r, or what the user keeps as it is. Anything else is an error."""
    for origin in (Origin.SERIES, Origin.DIAGONAL, Origin.FISHER_Z, Origin.COVARIANCE):
        if origin in scans.origins:
            account.note(origin.value)
    if scans.origins == {Origin.SERIES}:
        return PEARSON
    top = _largest(scans.fc, rows)
    if np.isinf(top):
        raise ValueError(
            f"Expected finite values; some are infinite, as Fisher z can be. If they are z, give "
            f"{option('fisher_z', True)}."
        )
    if options.measure not in (None, "pearson"):
        return str(options.measure)
    finding = _out_of_range(top)
    if options.measure is None and (finding is None or (options.keeps_values and top < USUAL_Z)):
        sample = Sample(scans.fc, rows, ids, as_z=finding is not None)
        finding = finding or _other_measure(sample, scans, options)
        if finding is None or finding.measure == AS_GIVEN:
            _check_triangle(sample, scans, options)
    if finding is None and (options.measure or Origin.NOT_R not in scans.origins):
        return PEARSON
    if finding is not None and (options.measure or not options.keeps_values):
        bare = scans.origins == {Origin.VECTOR} and len(scans.files) == 1
        like_series = top > MAX_R and bare and not account.matched_by
        raise ValueError(f"{finding.message} {OR_SERIES}" if like_series else finding.message)
    account.note("Kept the values as they are. They are not Pearson's r.")
    return AS_GIVEN if finding is None else finding.measure


def _largest(fc: np.ndarray, rows: np.ndarray) -> float:
    top = 0.0
    for block in row_blocks(fc, BLOCK_VALUES):
        top = max(top, largest(fc[rows[block]]))
        release_pages(fc)
    return top


def _out_of_range(top: float) -> Finding | None:
    expected = f"Expected Pearson's r, between -1 and 1; values reach {top:.3g}"
    others = "z statistics, covariance, precision or tangent values"
    if top > USUAL_Z:
        return Finding(
            AS_GIVEN, f"{expected}, too far for Fisher z. They may be {others}. {KEEP_THEM}"
        )
    if top > MAX_R:
        return Finding(AS_GIVEN, f"{expected}. They may be Fisher z, or else {others}. {SAY_WHICH}")
    return None


class Matrices:
    """Some scans' matrices, with a diagonal of 0."""

    def __init__(self, edges: np.ndarray) -> None:
        self.edges, self.values = edges, to_matrix(edges, 0)
        # What rounding to two decimals can add to an eigenvalue.
        self.rounding = 0.006 * np.sqrt(self.values.shape[1])

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """Ascending, with 1 on the diagonal."""
        return np.linalg.eigvalsh(self.values) + 1

    @property
    def deficit(self) -> np.ndarray:
        """How far each is from a correlation matrix."""
        return np.maximum(-self.eigenvalues[:, 0] - self.rounding, 0)

    @property
    def under_two(self) -> np.ndarray:
        return self.eigenvalues[:, -1] < 2 + self.rounding

    @property
    def transitivity(self) -> float:
        """From -1 to 1. Parcels that go with a third go with each other, so r has about 0.4."""
        return _skew(self.eigenvalues - 1)

    @property
    def sign(self) -> float:
        """Positive where the strongest edges are, as in r; a normal variable's skewness."""
        return _skew(self.edges) * np.sqrt(self.edges.shape[1])

    def inverted(self, sign: int) -> "Matrices":
        """The correlations that these imply, as precision (1) or as partial correlations (-1)."""
        eigenvalues, vectors = np.linalg.eigh(self.values)
        kept = np.maximum(1 + sign * eigenvalues, 0.01)
        inverse = (vectors / kept[:, None]) @ vectors.swapaxes(1, 2)
        scale = np.sqrt(np.einsum("sii->si", inverse))
        rows, columns = np.tril_indices(scale.shape[1], -1)
        return Matrices(inverse[:, rows, columns] / scale[:, rows] / scale[:, columns])


def _skew(rows: np.ndarray) -> float:
    squares = rows * rows
    return float(np.median((squares * rows).sum(axis=1) / (squares.sum(axis=1) + 1e-300) ** 1.5))


class Sample(Matrices):
    """Scans spread over the cohort: as many as take a fraction of a second."""

    def __init__(self, fc: np.ndarray, rows: np.ndarray, ids: Sequence[str], as_z: bool) -> None:
        self.n_parcels = count_parcels(fc.shape[1])
        size = min(len(rows), int(np.clip(1e9 / self.n_parcels**3, 3, 100)))
        chosen = rows[np.linspace(0, len(rows) - 1, size).astype(int)]
        self.ids = [ids[row] for row in chosen]
        edges = np.asarray(fc[chosen], float)
        self.gaps = np.isnan(edges).mean(axis=1)
        super().__init__(np.nan_to_num(np.tanh(edges) if as_z else edges))
        # Over everyone, since only the whole group's tangent values average to exactly 0.
        some = np.nan_to_num(np.asarray(fc[rows[:2000], :500], float))
        release_pages(fc)
        spread = some.var(axis=0, ddof=1).sum() if len(rows) > 2 else 0
        # The size of the mean, where 1 is what chance gives; NaN for too few people to tell.
        self.pattern = len(some) * np.sum(some.mean(axis=0) ** 2) / spread if spread else np.nan
        self.centred = bool(self.pattern < max(0.1, 1 - 5 * np.sqrt(2 / some.shape[1])))
        self.shares_pattern = bool(self.pattern > 2)


def _other_order(sample: Sample, options: ReadOptions) -> tuple[Matrices, str]:
    places = upper_places(sample.n_parcels)
    if options.edge_order == "upper":
        return Matrices(sample.edges[:, np.argsort(places)]), "lower"
    return Matrices(sample.edges[:, places]), "upper"


def _check_triangle(sample: Sample, scans: Scans, options: ReadOptions) -> None:
    if Origin.VECTOR not in scans.origins or (sample.n_parcels > 30 and not sample.deficit.any()):
        return
    other, order = _other_order(sample, options)
    better, worse = other.deficit < sample.deficit / 3, sample.deficit < other.deficit / 3
    # A few weakly related parcels give a valid matrix in either order.
    chance = 3 * np.sqrt(12 / sample.n_parcels**3)
    guessed = options.edge_order is None and other.transitivity > sample.transitivity + chance
    guessed = guessed and np.median(other.deficit) == 0
    if not worse.any() and (guessed or better.mean() >= 0.25):
        raise ValueError(
            "Expected the edges of correlation matrices; these seem to come from the other "
            f"triangle (least eigenvalue {sample.eigenvalues.min():.2f} as read, and "
            f"{other.eigenvalues.min():.2f} in the other order). Give "
            f"{option('edge_order', order)}."
        )
    clear = (sample.deficit > 0.5) & (other.deficit == 0) & (other.eigenvalues[:, -1] > 3)
    if clear.any() and sample.n_parcels > 8:
        raise ValueError(
            f"Expected one edge order; scan {sample.ids[clear.argmax()]} seems to come from the "
            "other triangle, and others do not. Save everyone's edges in the same way."
        )


def _other_measure(sample: Sample, scans: Scans, options: ReadOptions) -> Finding | None:
    def found(measure: str, evidence: str) -> Finding:
        keep = option("measure", measure)
        if measure == AS_GIVEN:
            keep = option("fisher_z", False)
        return Finding(
            measure,
            f"Expected Pearson's r; {evidence}. Give correlation matrices or time series. To "
            f"analyse the values as they are, give {keep}. {TRUST_THEM}",
        )

    for pattern, measure in NAMED.items():
        for name in scans.names:
            if re.search(pattern, name, re.I):
                return found(measure, f"the name {name} says {measure}")
    if Origin.FISHER_Z in scans.origins and np.mean(np.abs(sample.edges) > 0.995) > 0.02:
        return Finding(
            AS_GIVEN,
            "Expected Fisher z; as such, many values would mean an r above 0.995. They may be z "
            f"statistics, as from FSLNets, HCP or UK Biobank, or counts. {KEEP_THEM}",
        )
    if sample.n_parcels < 5:
        return None
    live = sample.values.any(axis=1).sum(axis=1)
    if (
        np.median(
            np.count_nonzero(sample.edges, axis=1) / np.maximum(live * (live - 1) / 2, 1)
            + sample.gaps
        )
        < 0.75
    ):
        return found(AS_GIVEN, "over a quarter of the edges are 0, as after a threshold")
    invalid = np.median(sample.deficit) > 0
    if sample.centred or (invalid and sample.pattern <= 2 and _is_faint(sample)):
        hint = f" ({sample.n_parcels - 1} parcels, if the vectors include the diagonal)"
        hint = hint if Origin.VECTOR in scans.origins and options.n_parcels is None else ""
        return found(
            "tangent", f"these average to 0 over people, as tangent values or residuals do{hint}"
        )
    if _is_precision(sample, Origin.COVARIANCE in scans.origins):
        return found("precision", "these look like precision (inverse covariance) values")
    if _is_partial(sample):
        return found(PARTIAL, "these look like partial correlations, with no eigenvalue above 2")
    if Origin.VECTOR in scans.origins and sample.n_parcels >= 15 and _is_faint(sample):
        other, order = _other_order(sample, options)
        if _is_partial(other) and other.eigenvalues[:, -1].min() > 1.85:
            return found(PARTIAL, f"these look like partial correlations, in {order} edge order")
    odd = sample.under_two & (sample.eigenvalues[:, -1] > 1.75)
    usual = sample.eigenvalues[~sample.under_two, -1]
    if odd.any() and len(usual) and np.median(usual) > max(3.5, np.sqrt(sample.n_parcels)):
        scan = sample.ids[odd.argmax()]
        return found(AS_GIVEN, f"scan {scan} looks like partial correlations, unlike others")
    patterned = sample.n_parcels >= 30 and sample.shares_pattern and sample.sign < 0.5
    if _is_faint(sample) and sample.transitivity < 0.1 and (invalid or patterned):
        return found(AS_GIVEN, "these show no networks, as precision values or shuffled edges do")
    # Harmonising or averaging takes a matrix up to a third as far as shuffling its edges does.
    shuffled = 2 * sample.edges.std(axis=1) * np.sqrt(sample.n_parcels)
    allowed = np.maximum(1, shuffled * (0.5 + np.sqrt(sample.gaps)))
    if np.median(sample.deficit - allowed) > 0:
        least = np.median(sample.eigenvalues[:, 0])
        return found(
            AS_GIVEN,
            f"these are not correlation matrices (least eigenvalue {least:.1f}, where r has 0 or "
            "more), so they hold another measure, or edges in another order",
        )
    return None


def _is_faint(sample: Sample) -> bool:
    """Whether no network stands out, as it does in r with many parcels, in any edge order."""
    return bool(np.median(sample.eigenvalues[:, -1]) < 2 + np.sqrt(sample.n_parcels) / 4)


def _is_partial(matrices: Matrices) -> bool:
    """Weak correlations also stay under 2, but they do not imply much stronger ones."""
    n_scans, n_parcels = matrices.eigenvalues.shape
    if not matrices.under_two.all():
        return False
    if np.median(matrices.deficit) > 0:
        return True
    mean = Matrices(matrices.edges.mean(axis=0, keepdims=True))
    if n_scans > 2 and mean.inverted(-1).eigenvalues.max() > 2.2:
        return True
    pile_up = (n_scans > 4 or n_parcels > 30) and matrices.eigenvalues[:, -1].min() > 1.88
    return bool(pile_up and np.median(matrices.inverted(-1).eigenvalues[:, -1]) > 3.2)


def _is_precision(sample: Sample, had_variances: bool) -> bool:
    """Precision has the opposite signs to r, where it is not drowned in noise."""
    n_edges = sample.edges.shape[1]
    if not had_variances:
        clearly = min(1, 3 * np.sqrt(15 / n_edges))
        return sample.shares_pattern and sample.transitivity < 0 and sample.sign < -clearly
    if sample.transitivity + sample.sign / np.sqrt(2 * n_edges) < 0:
        return True
    inverse = sample.inverted(1)
    if inverse.sign > sample.sign + 0.5:
        return inverse.transitivity > 0.15
    return inverse.transitivity > max(0.3, 3 * sample.transitivity)

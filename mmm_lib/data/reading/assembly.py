"""`read_cohort`: connectivity and a table, joined, with an account of what was done."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from mmm_lib.data.account import Account
from mmm_lib.data.atlas import Atlas
from mmm_lib.data.atlas_files import load_atlas, shipped_name
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.connectivity import count_parcels
from mmm_lib.data.people import join_groups, join_likely, same_scans
from mmm_lib.data.reading.atlas_tables import name_parcels
from mmm_lib.data.reading.blocks import rewritten
from mmm_lib.data.reading.conditions import count_sessions
from mmm_lib.data.reading.gaps import find_gaps
from mmm_lib.data.reading.joining import join
from mmm_lib.data.reading.limits import naming
from mmm_lib.data.reading.measures import check_measure
from mmm_lib.data.reading.numbers import typed
from mmm_lib.data.reading.options import ReadOptions, marked_simulated, option
from mmm_lib.data.reading.scans import Listing, Scans, list_scans
from mmm_lib.data.reading.tables import read_table
from mmm_lib.data.reading.unlike import check_stack_ids
from mmm_lib.storage import PathLike

STAYS_ON_DISK_BYTES = 256 * 2**20


def read_cohort(
    fc_path: PathLike,
    phenotypes_path: PathLike | None = None,
    *,
    name: str | None = None,
    where: str | Sequence[str] = (),
    atlas: PathLike | Atlas | None = None,
    keep_unmatched: bool = False,
    **options: Any,
) -> Cohort:
    """Read connectivity and phenotypes, and join them by ID.

    Parameters
    ----------
    fc_path : path
        A stack of everyone, or a folder or glob of one file a scan: matrices, edge vectors or
        time series.
    phenotypes_path : path, optional
        A CSV, TSV or xlsx table. Without one, the cohort has IDs and no phenotypes.
    name : str, optional
        By default, the name of the file or folder.
    where : str or list of str
        Conditions that rows must meet, such as ``"site=A,B"``, ``"site!=C"`` or ``"mean_fd<0.2"``.
    atlas : str, path or Atlas, optional
        As for `load_atlas`. By default, the one that the parcels' or the files' names give.
    keep_unmatched : bool
        Keep scans that have no table row, with every phenotype missing.
    **options
        The fields of `ReadOptions`, for what a file cannot tell.

    Returns
    -------
    Cohort
        In the order of the scans. Its `account` says who was matched, left out and filled.

    Examples
    --------
    >>> import tempfile
    >>> series = np.random.default_rng(0).normal(size=(3, 40, 5))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/rest.npz", series=series, ids=["a1", "a2", "a3"])
    ...     read_cohort(f"{folder}/rest.npz", orientation="time_in_rows")
    Cohort('rest': 3 people, 5 parcels, 0 phenotypes)
    """
    named_atlas = None if isinstance(atlas, Atlas) else atlas
    settings, account = _checked({**options, "where": where, "atlas": named_atlas}), Account()
    account.missing = [str(code) for code in settings.missing]
    path = Path(fc_path).expanduser()
    table_path = None if phenotypes_path is None else Path(phenotypes_path).expanduser()
    given_atlas = None if atlas is None else load_atlas(atlas)
    listing, table, in_order = _open(path, table_path, given_atlas, settings, account)
    with naming(table_path or path):
        joined = join(listing, table, in_order, settings, keep_unmatched, account)
    with naming(path):
        if listing.folder is not None:
            listing.folder.check_repeats(joined.rows, joined.wanted)
        else:
            check_stack_ids(list(compress(listing.ids or (), joined.wanted)))

    may_stay = listing.mapped_bytes > STAYS_ON_DISK_BYTES and not settings.where
    read = np.flatnonzero(joined.wanted | may_stay)
    scans, ids = listing.read(read), joined.ids[read]
    with naming(path):
        _check_parcel_count(scans, settings)
        usable = find_gaps(scans.fc, scans.frames, ids, joined.wanted[read], settings, account)
        measure = check_measure(scans, np.flatnonzero(usable), ids, settings, account)
    scans, found_atlas = name_parcels(scans, given_atlas, settings, account)

    account.files += [str(f) for f in (_atlas_file(settings), table_path) if f and f != path]

    fc, kept = scans.fc, usable
    on_disk = may_stay and isinstance(fc, np.memmap)
    if on_disk and table is not None and not (usable.all() or keep_unmatched):
        kept = np.ones(len(fc), bool)
        account.note("The stack stays on disk, so unused scans keep their rows, with no phenotype.")
    elif not usable.all() or (account.filled and not on_disk):
        fc = rewritten(fc, np.nan_to_num, np.flatnonzero(usable))
    phenotypes = pd.DataFrame(index=ids[kept])
    if table is not None:
        with naming(table_path or path):
            rows = np.where(usable, joined.rows[read], -1)[kept]
            values = typed(table.drop(columns=joined.id_column or []), rows, settings, account)
        phenotypes = values.set_axis(phenotypes.index)
    labels = np.array(listing.ids or joined.ids)[read[usable]]
    account.sessions = count_sessions(phenotypes[usable[kept]], list(labels))

    people = _people(fc, phenotypes, join_groups(joined.labels)[read[kept]], settings, account)
    return Cohort(
        name or _name_of(path),
        fc,
        phenotypes,
        found_atlas,
        parcels=scans.parcels,
        groups=people,
        frames=None if np.isnan(scans.frames[kept]).any() else scans.frames[kept],
        measure=measure,
        account=account,
        simulated=marked_simulated(path),
    )


def _open(
    path: Path, table_path: Path | None, atlas: Atlas | None, options: ReadOptions, account: Account
) -> tuple[Listing, pd.DataFrame | None, bool]:
    """The scans, the table, and whether the table is known to be in the scans' order."""
    in_order = _same_file(options.ids, table_path)
    changes: dict[str, Any] = {"ids": None} if in_order else {}
    if atlas is not None and options.n_parcels is None and options.atlas_table is None:
        changes["n_parcels"] = len(atlas)  # which tells how time series lie
    table = None
    if table_path is not None and not _same_file(path, table_path):
        table = read_table(table_path, options)  # first, since its faults are quick to find
    others = [f for f in (options.ids, options.atlas_table, _atlas_file(options), table_path) if f]
    listing = list_scans(path, others, options.model_copy(update=changes), account)
    if table is None:
        table, in_order = listing.table, listing.table is not None
    if table is None and table_path is not None:
        table = read_table(table_path, options)
    return listing, table, in_order


def _people(
    fc: np.ndarray,
    phenotypes: pd.DataFrame,
    by_id: np.ndarray,
    options: ReadOptions,
    account: Account,
) -> np.ndarray:
    """An integer a scan, equal for one person's scans and for one scan under two IDs."""
    evidence: list[str] = []
    if options.person_column is None:
        by_id, evidence = join_likely(phenotypes, fc, by_id)
    pairs = [(a, b) for a, b in same_scans(fc) if by_id[a] != by_id[b]]
    account.same_scans = [list(phenotypes.index[[a, b]]) for a, b in pairs]
    if (n_people := len(set(by_id))) < len(fc):
        found = f", found from {' and '.join(evidence)}" if evidence else ""
        account.note(f"The scans are of {n_people} people{found}; each person's stay in one fold.")
    return join_groups([by_id], pairs)


def _atlas_file(options: ReadOptions) -> Path | None:
    if options.atlas is None or shipped_name(options.atlas):
        return None
    return Path(options.atlas).expanduser()


def _same_file(one: Path | None, other: Path | None) -> bool:
    return one is not None and other is not None and one.resolve() == other.resolve()


def _name_of(path: Path) -> str:
    return next(p.stem for p in (path.absolute(), *path.absolute().parents) if "*" not in str(p))


def _check_parcel_count(scans: Scans, options: ReadOptions) -> None:
    found = count_parcels(scans.fc.shape[1])
    if options.n_parcels not in (None, found):
        raise ValueError(
            f"Expected {options.n_parcels} parcels, as given; the data have {found}. Check that "
            f"they are of your atlas, and then give {option('n_parcels', found)}."
        )


def _checked(options: dict[str, Any]) -> ReadOptions:
    try:
        return ReadOptions(**options)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"Cannot use the reading option {first['loc'][0]}={first['input']!r}: {first['msg']}. "
            f"The options are {', '.join(ReadOptions.model_fields)}."
        ) from None

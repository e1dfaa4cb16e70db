"""`read_cohort`: connectivity and a table, joined, with an account of what was done."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from mmm_lib.data.account import Account
from mmm_lib.data.cohort import Cohort
from mmm_lib.data.people import join_groups, same_scans
from mmm_lib.data.reading.atlas_tables import name_parcels
from mmm_lib.data.reading.conditions import count_sessions
from mmm_lib.data.reading.gaps import compact, find_gaps
from mmm_lib.data.reading.joining import join
from mmm_lib.data.reading.limits import naming
from mmm_lib.data.reading.numbers import typed
from mmm_lib.data.reading.options import ReadOptions, marked_simulated
from mmm_lib.data.reading.scans import read_scans
from mmm_lib.data.reading.tables import read_table
from mmm_lib.storage import PathLike

STAYS_ON_DISK_BYTES = 256 * 2**20


def read_cohort(
    fc_path: PathLike,
    phenotypes_path: PathLike | None = None,
    *,
    name: str | None = None,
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
    keep_unmatched : bool
        Keep scans that have no table row, with every phenotype missing.
    **options
        The fields of `ReadOptions`, for what a file cannot tell.

    Returns
    -------
    Cohort
        In the order of the scans. Its `account` says who was matched, left out and filled.
    """
    settings, account = _checked(options), Account()
    path = Path(fc_path).expanduser()
    table_path = path if phenotypes_path is None else Path(phenotypes_path).expanduser()
    table = None if phenotypes_path is None else read_table(table_path, settings)
    others = [settings.ids, settings.atlas_table, None if table is None else table_path]
    scans = read_scans(path, [file for file in others if file], settings, account)
    scans = name_parcels(scans, settings, account)
    if table is not None:
        account.files.append(str(table_path))
    elif scans.table is not None:
        table = scans.table
    account.start("Scans found", len(scans.fc))
    with naming(table_path):
        ids = None if table is scans.table and table is not None else scans.ids
        joined = join(ids, len(scans.fc), table, settings, keep_unmatched, account)
    with naming(path):
        usable = find_gaps(scans.fc, joined.ids, joined.wanted, settings, account)
    account.exclude("Too many empty parcels or missing edges", len(account.left_out))

    fc, kept = scans.fc, usable
    on_disk = isinstance(fc, np.memmap) and fc.nbytes > STAYS_ON_DISK_BYTES
    if on_disk and table is not None and not (usable.all() or keep_unmatched or settings.where):
        kept = np.ones(len(fc), bool)
        account.note("The stack stays on disk, so unused scans keep their rows, with no phenotype.")
    elif not usable.all() or (account.filled and not on_disk):
        fc = compact(fc, usable)
    phenotypes = pd.DataFrame(index=joined.ids[kept])
    if table is not None:
        with naming(table_path):
            rows = np.where(usable, joined.rows, -1)[kept]
            values = typed(table.drop(columns=joined.id_column or []), rows, settings, account)
        phenotypes = values.set_axis(phenotypes.index)
    names = np.array(scans.ids or joined.ids)[usable]
    account.sessions = count_sessions(phenotypes[usable[kept]], list(names))

    by_id = join_groups(joined.labels)[kept]
    pairs = [(a, b) for a, b in same_scans(fc) if by_id[a] != by_id[b]]
    account.same_scans = [list(phenotypes.index[[a, b]]) for a, b in pairs]
    if (n_people := len(set(by_id))) < len(fc):
        account.note(f"The scans are of {n_people} people; each person's stay in one fold.")
    return Cohort(
        name
        or next(p.stem for p in (path.absolute(), *path.absolute().parents) if "*" not in p.name),
        fc,
        phenotypes,
        parcels=scans.parcels,
        groups=join_groups([by_id], pairs),
        account=account,
        simulated=marked_simulated(path),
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

"""Where the chapters find real cohorts, and fetching the one that has a public download."""

import os
from pathlib import Path

from mmm_lib.storage import PathLike

FETCHABLE = "abide"


def data_home() -> Path:
    """The folder that holds a subfolder per real cohort: ``$MMM_DATA``, or ``~/mmm_data``."""
    named = os.environ.get("MMM_DATA")
    if not named:
        return Path.home() / "mmm_data"
    return Path(named).expanduser().resolve()


def find_data(cohort: str, named: PathLike | None = None) -> Path | None:
    """The folder `named`, or else the cohort's usual folder, or None if there is no usual one.

    A folder that the user names and that does not exist is an error.
    """
    if named:
        folder = Path(named).expanduser()
        if not folder.is_dir():
            raise ValueError(f"Expected {cohort}_folder to be a folder; there is none at {folder}.")
        return folder
    folder = data_home() / cohort
    return folder if folder.is_dir() else None


def require_data(cohort: str, named: PathLike | None = None) -> Path:
    """As `find_data`, for a chapter that cannot do without the cohort."""
    folder = find_data(cohort, named)
    if folder is not None:
        return folder
    remedy = "Run `mmm fetch`" if cohort == FETCHABLE else "No command fetches it. Put it there"
    raise ValueError(
        f"Expected the data in {data_home() / cohort}; there is no such folder. "
        f"{remedy}, or set {cohort}_folder to where it is."
    )


def fetch_abide() -> Path:
    """Download ABIDE's Craddock-200 time series to the usual folder. A stopped download resumes."""
    from nilearn.datasets import fetch_abide_pcp

    home = data_home()
    folder = home / FETCHABLE
    if not folder.is_dir():
        fetch_abide_pcp(
            data_dir=home,
            derivatives=["rois_cc200"],
            band_pass_filtering=True,
            global_signal_regression=True,
            quality_checked=False,
        )
        (home / "ABIDE_pcp").rename(folder)  # only now, so that no chapter reads half a cohort
    return folder

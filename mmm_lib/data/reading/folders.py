"""Which files of a folder or glob are scans, and whose."""

import glob
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from mmm_lib.data.account import Account, some
from mmm_lib.data.people import OCCASION

Run = tuple[Path, ...]  # one file, or the time series of cortex and of subcortex
ENDING = re.compile(r"\.(npy|npz|mat|tsv|csv|txt|1d|ptseries\.nii|pconn\.nii)$", re.I)
NOT_A_SCAN = re.compile(
    r"^(\.|~\$|readme|license|participants\.)|_(dseg|ids)\.|desc-confounds", re.I
)
BIDS_SCAN = re.compile(r"sub-.*(_(relmat|conmat|timeseries)\.|\.pconn\.nii)")
CONN_SCAN = re.compile(r"resultsROI_(Subject\d+)_Condition\d+\.mat")
SUBJECT = re.compile(r"(?<![a-z0-9])sub-[a-z0-9]+", re.I)
REPEATS = re.compile(r"_(dir|acq)-[a-z0-9]+", re.I)
JOINED_ATLASES = ("4S456Parcels", "HCP")


def find_scans(
    path: Path, skip: Collection[Path], join_atlases: bool, account: Account
) -> dict[str, list[Run]]:
    """The runs of each scan, by ID: a person, and a session where file names give one."""
    files = [path] if path.is_file() else _listed(path, skip)
    if not files:
        raise ValueError(
            "Expected a file, a folder or a glob with connectivity (.npy, .npz, .mat, .tsv, .csv, "
            ".txt, .1D, .ptseries.nii or .pconn.nii); found none. Check the path."
        )
    chosen = [file for file in files if BIDS_SCAN.match(file.name)]
    conn = [file for file in files if CONN_SCAN.match(file.name)]
    runs = _bids_runs(chosen, join_atlases, account) if chosen else [(f,) for f in conn or files]
    if passed_over := len(files) - sum(map(len, runs)):
        account.note(f"Read files such as {runs[0][0].name}, and passed over {passed_over} others.")
    _check_one_kind("condition", {f.stem.rpartition("_")[2] for f in conn})
    scans = defaultdict(list)
    for run, label in zip(runs, _labels([run[0] for run in runs]), strict=True):
        scans[label].append(run)
    return {label: _repeats(label, runs) for label, runs in scans.items()}


def _listed(path: Path, skip: Collection[Path]) -> list[Path]:
    pattern = glob.escape(str(path)) if path.is_dir() else str(path)
    found = set()
    for match in glob.glob(pattern, recursive=True):
        inside = glob.glob(f"{glob.escape(match)}/**", recursive=True)
        found |= set(map(Path, inside or [match]))
    skipped = {file.resolve() for file in skip}
    files = [f for f in found if ENDING.search(f.name) and not NOT_A_SCAN.search(f.name)]
    files = [f for f in files if not f.is_dir() and f.resolve() not in skipped]
    return sorted(files, key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(20), str(f)) + str(f))


def _entities(file: Path) -> dict[str, str]:
    found = dict(re.findall(r"(?:^|_)([a-z]+)-([A-Za-z0-9]+)", file.name))
    return {"atlas" if key == "seg" else key: value for key, value in found.items()}


def _check_one_kind(what: str, values: Collection[str]) -> None:
    if len(values) > 1:
        raise ValueError(
            f"Expected files of one {what}; found {some(sorted(values), 8)}. Give a glob that "
            f"picks one, such as 'FOLDER/**/*{min(values)}*'."
        )


def _bids_runs(files: list[Path], join_atlases: bool, account: Account) -> list[Run]:
    series = [f for f in files if "_timeseries." in f.name]
    halves = [f for f in series if _entities(f).get("atlas") in JOINED_ATLASES]
    joined = join_atlases and len({_entities(f)["atlas"] for f in halves}) == 2
    files = halves if joined else files
    for entity in ("task", "space", "desc", "meas", *["atlas"] * (not joined)):
        _check_one_kind(entity, {_entities(f).get(entity, "") for f in files} - {""})

    def rank(file: Path) -> tuple[bool, ...]:
        # XCP-D's matrix leaves out censored volumes; giga_connectome's (meas-) is shrunk.
        named = _entities(file)
        return "meas" in named, "_timeseries." in file.name, file.suffix == ".nii", "desc" in named

    forms: dict[tuple[str, ...], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        entities = _entities(file)
        ignored = ("atlas", "stat", "meas", "measure", "den", "res", "desc")
        run = (str(file.parent), *(f"{k}-{v}" for k, v in entities.items() if k not in ignored))
        forms[run][entities.get("atlas", "") if joined else ""].append(file)
    runs = []
    for atlases in forms.values():
        best = tuple(min(atlases[atlas], key=rank) for atlas in sorted(atlases))
        if joined and len(best) < 2:
            raise ValueError(
                f"Expected time series of both {' and '.join(JOINED_ATLASES)} for every run; "
                f"{best[0].name} has no partner. Add it, or move this file away."
            )
        runs.append(best)
    if joined:
        account.note("Joined the 400 cortical time series of 4S456 to the 19 of the HCP atlas.")
    return runs


def _labels(files: list[Path]) -> list[str]:
    """IDs from the paths, without the run and without the words that end every name."""
    paths = [file.absolute().parts for file in files]
    depth = 0
    while all(len(parts) > depth + 1 and parts[depth] == paths[0][depth] for parts in paths):
        depth += 1
    names = [re.sub(r"_rois_\w+$", "", ENDING.sub("", "_".join(parts[depth:]))) for parts in paths]
    words = [re.split(r"(?=[_.])", OCCASION.sub("", name)) for name in names]
    while len({tuple(w) for w in words}) > 1 and all(
        w[1:] and w[-1] == words[0][-1] for w in words
    ):
        words = [w[:-1] for w in words]
    labels = []
    for file, name, rest in zip(files, names, words, strict=True):
        conn, subjects = CONN_SCAN.match(file.name), SUBJECT.findall(name)
        person = conn[1] if conn else subjects[-1] if subjects else "".join(rest)
        sessions = [a or b for kind, a, b in OCCASION.findall(name) if kind.lower() != "run"]
        labels.append(f"{person}_ses-{sessions[-1]}" if sessions else person)
    return labels


def _repeats(label: str, runs: list[Run]) -> list[Run]:
    """A scan's runs; XCP-D's concatenation of them, where there is one, stands for all."""

    def kind(file: Path) -> str:
        path = "_".join(file.parent.parts if BIDS_SCAN.match(file.name) else file.parts)
        return REPEATS.sub("", OCCASION.sub("", path))

    if len({kind(run[0]) for run in runs}) > 1:
        raise ValueError(
            f"Expected the files of {label} to differ only in their run; found "
            f"{some(run[0] for run in runs)}. Give a glob that picks one kind."
        )
    whole = [run for run in runs if not {"run", "dir"} & _entities(run[0]).keys()]
    return whole if whole and BIDS_SCAN.match(runs[0][0].name) else runs

"""Arrays from NumPy, MATLAB, CONN and CIFTI files."""

import math
import os
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import nibabel
import numpy as np
import scipy.io
from nibabel.cifti2 import ParcelsAxis, SeriesAxis

from mmm_lib.data.account import some
from mmm_lib.data.reading.limits import check_memory, check_size, decoding
from mmm_lib.data.reading.options import ReadOptions, option
from mmm_lib.data.reading.stored import Stored
from mmm_lib.data.scores import PERSON_COLUMN, plain

FC_NAMES = ("corr_mat", "x_raw", "x", "fc", "connectivity")
PARCEL_NAMES = ("names", "parcels", "labels", "roinames", "parcelnames")


class Variable(NamedTuple):
    shape: tuple[int, ...]
    n_bytes: int
    numeric: bool
    load: Callable[[], np.ndarray]
    pickled: bool = False


def read_npy(path: Path, options: ReadOptions, limit: int) -> Stored:
    with decoding("a NumPy array of numbers"):
        return Stored(np.lib.format.open_memmap(path, mode="r"))


def read_npz(path: Path, options: ReadOptions, limit: int) -> Stored:
    variables = {}
    with decoding("a NumPy archive"), zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                read = getattr(np.lib.format, f"read_array_header_{1 if old else 2}_0")
                shape, _, dtype = read(file)
            name, size = member.removesuffix(".npy"), math.prod(shape) * dtype.itemsize
            load = partial(_npz_array, path, name)
            variables[name] = Variable(shape, size, dtype.kind in "fiu", load, dtype.hasobject)
    return _choose(variables, options, limit)


def _npz_array(path: Path, name: str) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]


def read_mat(path: Path, options: ReadOptions, limit: int) -> Stored:
    with decoding("a MATLAB file"):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                listed = [
                    (name, item.shape[::-1], _matlab_class(item))
                    for name, item in file.items()
                    if isinstance(item, h5py.Dataset)
                ]
            load = _hdf5_array
        else:
            listed, load = scipy.io.whosmat(path, chars_as_strings=False), _mat_array
    variables = {
        name: Variable(
            shape,
            math.prod(shape) * (4 if kind == "single" else 8),
            kind in ("double", "single") or "int" in kind,
            partial(load, path, name),
        )
        for name, shape, kind in listed
    }
    conn = {"Z", "names"} <= variables.keys() and options.variable in (None, "Z")
    stored = _choose(
        variables, options.model_copy(update={"variable": "Z"}) if conn else options, limit
    )
    stored.matlab = True
    return _square_conn(stored, variables, limit) if conn else stored


def _mat_array(path: Path, name: str) -> np.ndarray:
    return scipy.io.loadmat(path, variable_names=[name])[name]


def _matlab_class(item: h5py.Dataset) -> str:
    kind = item.attrs.get("MATLAB_class", "double" if item.dtype.kind in "fiu" else "cell")
    return kind.decode() if isinstance(kind, bytes) else str(kind)


def _hdf5_array(path: Path, name: str) -> np.ndarray:
    def read(item: h5py.Dataset) -> np.ndarray:
        values = item[()].T  # MATLAB writes columns first
        if _matlab_class(item) == "char":
            return np.array(["".join(map(chr, row)) for row in values])
        if h5py.check_ref_dtype(item.dtype):
            return np.array([read(file[cell]).item() for cell in values.ravel()])
        return values

    with h5py.File(path) as file:
        return read(file[name])


def _load(variables: dict[str, Variable], name: str, limit: int) -> np.ndarray:
    if variables[name].pickled:
        raise ValueError(
            f"Expected plain text in {name!r}; it holds Python objects, which are never loaded. "
            f"Save it as np.array({name}, dtype=str)."
        )
    check_size(variables[name].n_bytes, limit)
    check_memory(variables[name].n_bytes)
    with decoding(f"plain numbers or text in {name!r}"):
        return variables[name].load()


def _texts(variables: dict[str, Variable], name: str, limit: int) -> list[str]:
    def text(cell: Any) -> str:
        value = np.asarray(cell).item()
        value = value.decode() if isinstance(value, bytes) else value
        return f"{value:.15g}" if isinstance(value, float) else str(value).strip()

    cells = _load(variables, name, limit).ravel()
    with decoding(f"one label a cell in {name!r}"):
        return [text(cell) for cell in cells]


def _choose(variables: dict[str, Variable], options: ReadOptions, limit: int) -> Stored:
    ids = [
        name
        for name in variables
        if PERSON_COLUMN.fullmatch(plain(name).removesuffix("list").removesuffix("s"))
    ]
    arrays = [
        n for n, v in variables.items() if v.numeric and math.prod(v.shape) > 2 and n not in ids
    ]
    if options.variable is not None:
        found = [name for name in arrays if name == options.variable]
    else:
        tables = [n for n in arrays if sum(size > 1 for size in variables[n].shape) > 1]
        found = [n for usual in FC_NAMES for n in arrays if n.casefold() == usual][:1]
        found = found or tables or arrays
    if len(found) != 1:
        listed = some((f"{name} {variable.shape}" for name, variable in variables.items()), 10)
        raise ValueError(
            f"Expected one array of connectivity; the file has {listed or 'none'}. "
            f"Choose one with {option('variable')}."
        )
    stored = Stored(_load(variables, found[0], limit))
    if ids and options.ids is None:
        stored.ids = _texts(variables, ids[0], limit)
    for name in variables:
        if plain(name) in PARCEL_NAMES and not variables[name].numeric:
            names = tuple(_texts(variables, name, limit))
            # In machine learning, `labels` are people's classes: they repeat.
            stored.parcels = names if len(set(names)) == len(names) else stored.parcels
    if (scores := {"x": "y", "x_raw": "y_raw"}.get(found[0])) in arrays:
        stored.phenotypes = _load(variables, scores, limit)
    return stored


def _square_conn(stored: Stored, variables: dict[str, Variable], limit: int) -> Stored:
    """CONN's Z is sources by targets; the targets go on past the sources."""
    names = _texts(variables, "names", limit)
    targets = _texts(variables, "names2", limit) if "names2" in variables else names
    n_rows, n_columns = stored.values.shape[:2]
    if not (n_rows == len(names) and len(targets) <= n_columns and set(names) <= set(targets)):
        raise ValueError(
            f"Expected CONN's Z to join each of its {len(names)} sources to all the others; it "
            f"has shape {stored.values.shape}. Run the ROI-to-ROI analysis with every parcel."
        )
    stored.values = stored.values[:, [targets.index(name) for name in names]]
    atlas = os.path.commonprefix(names).rpartition(".")[0]  # noqa: RUF071
    stored.parcels = tuple(name.removeprefix(f"{atlas}.") for name in names)
    stored.holds, stored.fisher_z = "matrix", True
    return stored


def read_cifti(path: Path, options: ReadOptions, limit: int) -> Stored:
    with decoding("a .ptseries.nii or .pconn.nii file"):
        image = nibabel.Cifti2Image.from_filename(path)
        rows, columns = (image.header.get_axis(axis) for axis in range(image.ndim))
    if not (isinstance(columns, ParcelsAxis) and isinstance(rows, ParcelsAxis | SeriesAxis)):
        raise ValueError(
            "Expected a .ptseries.nii or .pconn.nii file; this has no axis of parcels against "
            "time or parcels. Parcellate it first."
        )
    check_size(8 * math.prod(image.shape), limit)
    with decoding("a .ptseries.nii or .pconn.nii file"):
        stored = Stored(image.get_fdata(), parcels=tuple(map(str, columns.name)), holds="matrix")
    if isinstance(rows, SeriesAxis):
        stored.holds, stored.orientation = "series", "time_in_rows"
    return stored

"""One small simulated cohort, and writers for each form that users keep it in."""

# ruff: noqa: E501

import h5py
import nibabel
import numpy as np
import pandas as pd
import scipy.io
from nibabel import cifti2

N_PEOPLE, N_TIMES, N_PARCELS = 5, 40, 12
IDS = [f"{50770 + person}" for person in range(N_PEOPLE)]
NAMES = [f"{side}_{area}" for side in "LR" for area in ("V1", "MT", "A1", "M1", "FEF", "PCC")]
LOWER = np.tril_indices(N_PARCELS, -1)


def simulate(seed=0, n_people=N_PEOPLE, n_times=N_TIMES, n_parcels=N_PARCELS):
    rng = np.random.default_rng(seed)
    series = rng.normal(size=(n_people, n_times, n_parcels))
    series[..., 1] += 2 * series[..., 0]  # a strong edge, as in any real scan
    return series


def matrices(series):
    return np.array([np.corrcoef(scan.T) for scan in series])


def edges(series):
    return matrices(series)[:, *np.tril_indices(series.shape[2], -1)]


def fisher(square, diagonal):
    z = np.arctanh(square * (1 - np.eye(square.shape[-1])))
    return np.where(np.eye(square.shape[-1]), diagonal, z)


def cells(texts):
    return np.array(texts, dtype=object)


def save_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if isinstance(value, list):
                references = []
                for text in value:
                    item = file.create_dataset(
                        f"#refs#/{name}{len(references)}", data=np.uint16([[ord(c)] for c in text])
                    )
                    item.attrs["MATLAB_class"] = np.bytes_("char")
                    references.append([item.ref])
                item = file.create_dataset(name, data=references, dtype=h5py.ref_dtype)
                item.attrs["MATLAB_class"] = np.bytes_("cell")
            else:
                file.create_dataset(name, data=value.T).attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_relmat(path, square, names=NAMES):
    pd.DataFrame(square, names, names).to_csv(path, sep="\t", index_label="Node", na_rep="n/a")


def save_series(path, scan, names=NAMES):
    pd.DataFrame(scan, columns=names).to_csv(path, sep="\t", index=False, na_rep="n/a")


def save_cifti(path, values):
    parcels = cifti2.ParcelsAxis.from_brain_models(
        [
            (name, cifti2.BrainModelAxis.from_surface([vertex], N_PARCELS, "CortexLeft"))
            for vertex, name in enumerate(NAMES)
        ]
    )
    rows = parcels if "pconn" in path.name else cifti2.SeriesAxis(0, 2, len(values))
    nibabel.Cifti2Image(values, (rows, parcels)).to_filename(path)


def conn(square):
    """CONN's variables: Fisher z, a NaN diagonal, and two targets that are not sources."""
    z = fisher(square, np.nan)
    z = np.concatenate([z, np.full((*z.shape[:-1], 2), 0.3)], axis=-1)
    names = [f"atlas.{name}" for name in NAMES]
    return {
        "Z": z if z.ndim == 2 else np.moveaxis(z, 0, 2),
        "names": names,
        "names2": [*names, "Grey Matter", "CSF"],
    }


def save_mat(path, **variables):
    scipy.io.savemat(
        path, {k: cells(v) if isinstance(v, list) else v for k, v in variables.items()}
    )


def with_diagonal(series):
    square = matrices(series) / np.where(np.eye(N_PARCELS), np.sqrt(2), 1)
    return square[:, *np.tril_indices(N_PARCELS)]


def upper(series):
    return matrices(series)[:, *np.triu_indices(N_PARCELS, 1)]


def last(series):
    return np.moveaxis(matrices(series), 0, 2)


def in_cells(arrays, shape=(-1, 1)):
    result = np.empty(len(arrays), object)
    for place, array in enumerate(arrays):
        result[place] = array
    return result.reshape(shape)


def save_cells73(path, arrays):
    save_mat73(path)
    with h5py.File(path, "r+") as file:
        cells = [file.create_dataset(f"#refs#/{n}", data=a.T).ref for n, a in enumerate(arrays)]
        item = file.create_dataset("allFC", data=[cells], dtype=h5py.ref_dtype)
        item.attrs["MATLAB_class"] = np.bytes_("cell")


def named_edges(series, joint="."):
    """A table with a column for each edge of the upper triangle."""
    pairs = zip(*np.triu_indices(N_PARCELS, 1), strict=True)
    return pd.DataFrame(upper(series), columns=[f"{NAMES[a]}{joint}{NAMES[b]}" for a, b in pairs])


def save_netcc(path, square):
    def block(name, rows):
        return f"# {name}\n" + "".join("\t".join(f"{x:12.8f}" for x in row) + "\n" for row in rows)

    labels = [" \t".join(f"{label:>11}" for label in row) + "\n" for row in (NAMES, range(1, 13))]
    top = "# 12  # Number of network ROIs\n# 2  # Number of netcc matrices\n# WITH_ROI_LABELS\n"
    path.write_text(top + "".join(labels) + block("CC", square) + block("FZ", fisher(square, 4)))


def save_roistats(path, scan):
    index = pd.MultiIndex.from_product(
        [["rest.nii.gz"], [f"{t}[?]" for t in range(len(scan))]], names=["File", "Sub-brick"]
    )
    pd.DataFrame(scan, index, [f"Mean_{n + 1}  " for n in range(N_PARCELS)]).to_csv(path, sep="\t")


def save_conn_series(path, scan):
    """Confounds lie among the regions, and other conditions' times among this one's."""
    whole = np.vstack([np.ones((7, N_PARCELS)), scan])
    data = [whole[:, :1] ** 2, whole[:, :5], *whole.T[..., None]]
    names = ["Grey Matter", "White Matter", *(f"atlas.{name}" for name in NAMES)]
    weights = in_cells([(np.arange(len(whole))[:, None] >= 7).astype(float)])
    save_mat(path, data=in_cells(data, (1, -1)), names=names, conditionweights=weights)


def save_edge_list(path, square, labels):
    rows = [
        (labels[a], labels[b], square[a, b])
        for a, b in zip(*np.triu_indices(N_PARCELS, 1), strict=True)
    ]
    pd.DataFrame(rows, columns=["source", "target", "r"]).to_csv(path, index=False)


# form: (file name, writer of everyone's time series, options)
STACKS = {
    "npy vectors": ("fc.npy", lambda p, s: np.save(p, edges(s)), {}),
    "npy matrices": ("fc.npy", lambda p, s: np.save(p, matrices(s)), {}),
    "npy people last": ("fc.npy", lambda p, s: np.save(p, last(s)), {}),
    "npy time series": ("fc.npy", np.save, {"n_parcels": N_PARCELS}),
    "npy upper": ("fc.npy", lambda p, s: np.save(p, upper(s)), {"edge_order": "upper"}),
    "npy z vectors": ("fc.npy", lambda p, s: np.save(p, np.arctanh(edges(s))), {"fisher_z": True}),
    "npy z matrices": ("fc.npy", lambda p, s: np.save(p, fisher(matrices(s), np.inf)), {}),
    "npy covariance": ("fc.npy", lambda p, s: np.save(p, [np.cov(scan.T) for scan in s]), {}),
    "nilearn vectors": ("fc.npy", lambda p, s: np.save(p, with_diagonal(s)), {}),
    "npz x": ("fc.npz", lambda p, s: np.savez(p, x=edges(s), y=s[:, 0, :3]), {}),
    "npz x_raw": ("fc.npz", lambda p, s: np.savez_compressed(p, x_raw=edges(s), y_raw=s[:, 0]), {}),
    "npz unnamed": ("fc.npz", lambda p, s: np.savez(p, matrices(s), ids=IDS), {}),
    "mat": ("fc.mat", lambda p, s: save_mat(p, corr_mat=last(s), subjects=IDS), {}),
    "mat 7.3": ("fc.mat", lambda p, s: save_mat73(p, corr_mat=last(s), subject_ids=IDS), {}),
    "mat tril mask": ("fc.mat", lambda p, s: save_mat(p, v=upper(s).T), {"edge_order": "upper"}),
    "conn": ("resultsROI_Condition001.mat", lambda p, s: save_mat(p, **conn(matrices(s))), {}),
    "conn 7.3": ("resultsROI_Condition001.mat", lambda p, s: save_mat73(p, **conn(matrices(s))), {}),
    "csv with IDs": ("fc.csv", lambda p, s: pd.DataFrame(edges(s), IDS).to_csv(p, index_label="subject"), {}),
    "mat cells": ("fc.mat", lambda p, s: save_mat(p, allFC=in_cells(matrices(s)), subjects=IDS), {}),
    "mat cells with IDs": ("fc.mat", lambda p, s: save_mat(p, c=np.hstack([in_cells(IDS), in_cells(matrices(s))])), {}),
    "mat cells of series": ("fc.mat", lambda p, s: save_mat(p, ts=in_cells(s, (1, -1))), {"orientation": "time_in_rows"}),
    "mat 7.3 cells": ("fc.mat", lambda p, s: save_cells73(p, matrices(s)), {}),
    "unrolled": ("netmats.txt", lambda p, s: np.savetxt(p, matrices(s).reshape(len(s), -1)), {}),
    "unrolled z": ("fc.npy", lambda p, s: np.save(p, fisher(matrices(s), np.inf).reshape(len(s), -1)), {}),
    "named edges": ("fc.csv", lambda p, s: named_edges(s).to_csv(p, index=False), {}),
    "named edges, sorted": ("fc.tsv.gz", lambda p, s: named_edges(s, "_").sort_index(axis=1).to_csv(p, sep="\t"), {}),
    "named edges beside scores": ("fc.csv", lambda p, s: named_edges(s, " to ").assign(id=IDS, iq_pre=1.5, site="a, b").to_csv(p, index=False), {}),
    "numbered edges beside scores": ("fc.csv", lambda p, s: pd.DataFrame(edges(s)).add_prefix("V").assign(id=IDS, age=30).to_csv(p, index=False), {}),
    "named edges in rows": ("fc.csv", lambda p, s: named_edges(s).set_axis(IDS).T.to_csv(p, index_label="edge"), {}),
    "named edges with a prefix": ("fc.csv", lambda p, s: named_edges(s, "_ngd_").add_prefix("rsfmri_c_ngd_").to_csv(p, index=False), {}),
    "edges under any header": ("fc.csv", lambda p, s: pd.DataFrame(edges(s)).add_prefix("a").add_suffix("b").set_axis(IDS).to_csv(p, index_label="id"), {}),
    "csv with bare IDs": ("fc.csv", lambda p, s: pd.DataFrame(edges(s), IDS).to_csv(p, header=False), {}),
    "csv bare": ("fc.csv", lambda p, s: np.savetxt(p, edges(s), delimiter=","), {}),
}  # fmt: skip


def r(scan):
    return np.corrcoef(scan.T)


XCPD = "sub-{0}/func/sub-{0}_task-rest_space-fsLR_"
NUMBERS = list(range(N_PARCELS))
# form: (file name, writer of one person's time series, options)
FILES = {
    "xcp-d relmat": (XCPD + "seg-Toy_stat-pearsoncorrelation_relmat.tsv", lambda p, s: save_relmat(p, r(s)), {}),
    "xcp-d conmat": (XCPD + "atlas-Toy_measure-pearsoncorrelation_conmat.tsv", lambda p, s: save_relmat(p, r(s)), {}),
    "xcp-d series": (XCPD + "seg-Toy_stat-mean_timeseries.tsv", save_series, {}),
    "giga relmat": ("sub-{}_meas-PearsonCorrelation_relmat.tsv", lambda p, s: save_series(p, r(s), NUMBERS), {}),
    "giga series": ("sub-{}_desc-simple_timeseries.tsv", lambda p, s: save_series(p, s, NUMBERS), {}),
    "c-pac": ("NYU_00{}_rois_cc200.1D", lambda p, s: save_series(p, s, [f"#{n + 1}" for n in NUMBERS]), {}),
    "c-pac 1.8": ("sub-{}_task-rest_atlas-Toy_reg-36P_desc-PearsonNilearn_correlations.tsv", lambda p, s: np.savetxt(p, r(s), delimiter="\t"), {}),
    "halfpipe matrix": ("sub-{}_task-rest_feature-a_atlas-Toy_desc-correlation_matrix.tsv", lambda p, s: np.savetxt(p, r(s), delimiter="\t"), {}),
    "halfpipe series": ("sub-{}_task-rest_feature-a_atlas-Toy_timeseries.tsv", lambda p, s: np.savetxt(p, s, delimiter="\t"), {}),
    "netcc": ("{}_000.netcc", lambda p, s: save_netcc(p, r(s)), {}),
    "netts": ("{}_000.netts", lambda p, s: np.savetxt(p, s.T, delimiter="\t"), {}),
    "3dROIstats": ("{0}/rest{0}_TCs.1D", save_roistats, {}),
    "conn series": ("ROI_Subject{}_Condition001.mat", save_conn_series, {}),
    "gzipped": ("{}.txt.gz", lambda p, s: np.savetxt(p, r(s)), {}),
    "unrolled": ("{}.txt", lambda p, s: np.savetxt(p, r(s).ravel()), {}),
    "edge list": ("{}.csv", lambda p, s: save_edge_list(p, r(s), NAMES), {}),
    "edge list by number": ("{}.csv", lambda p, s: save_edge_list(p, r(s), range(1, 13)), {}),
    "vector with decimal commas": ("{}.csv", lambda p, s: pd.Series(r(s)[LOWER]).to_csv(p, sep=";", decimal=",", index=False, header=False), {}),
    "spaces and decimal commas": ("{}.txt", lambda p, s: pd.DataFrame(r(s)).to_csv(p, sep=" ", decimal=",", index=False, header=False), {}),
    "zeroed volumes": ("{}.1D", lambda p, s: np.savetxt(p, np.insert(s + 5, [0, 9, 9], 0, axis=0)), {}),
    "times as header": ("{}.csv", lambda p, s: pd.DataFrame(s.T, NAMES, 0.8 * np.arange(len(s))).to_csv(p, index_label="region"), {}),
    "afni": ("{}.1D", lambda p, s: np.savetxt(p, s, header="made by 3dmaskave"), {}),
    "ptseries": ("sub-{}_bold.ptseries.nii", save_cifti, {}),
    "pconn": ("sub-{}_bold.pconn.nii", lambda p, s: save_cifti(p, r(s)), {}),
    "conn": ("resultsROI_Subject{}_Condition001.mat", lambda p, s: save_mat(p, **conn(r(s))), {}),
    "mat": ("{}_ho_correlation.mat", lambda p, s: save_mat(p, connectivity=r(s)), {}),
    "npy matrix": ("{}/rest/fc.npy", lambda p, s: np.save(p, r(s)), {}),
    "npy vector": ("fc_{}.npy", lambda p, s: np.save(p, r(s)[LOWER]), {}),
    "text matrix": ("{}.txt", lambda p, s: np.savetxt(p, r(s)), {}),
    "text vector": ("{}.txt", lambda p, s: np.savetxt(p, r(s)[LOWER]), {}),
    "text triangle": ("{}.txt", lambda p, s: np.savetxt(p, np.triu(r(s))), {}),
    "text z": ("{}.txt", lambda p, s: np.savetxt(p, fisher(r(s), np.nan)), {}),
    "pandas matrix": ("{}.csv", lambda p, s: pd.DataFrame(r(s)).to_csv(p), {}),
    "decimal commas": ("{}.csv", lambda p, s: pd.DataFrame(r(s), NAMES, NAMES).to_csv(p, sep=";", decimal=","), {}),
    "R matrix": ("{}.txt", lambda p, s: pd.DataFrame(r(s), NAMES, NAMES).to_csv(p, sep=" ", index_label=False, quoting=2), {}),
    "time in rows": ("{}.txt", np.savetxt, {"orientation": "time_in_rows"}),
    "parcels in rows": ("{}.txt", lambda p, s: np.savetxt(p, s.T), {"orientation": "parcels_in_rows"}),
    "parcel count": ("{}.txt", lambda p, s: np.savetxt(p, s.T), {"n_parcels": N_PARCELS}),
    "row labels": ("{}.csv", lambda p, s: pd.DataFrame(s.T, NAMES).to_csv(p, header=False), {}),
    "row labels, times": ("{}.csv", lambda p, s: pd.DataFrame(s.T, NAMES).to_csv(p), {}),
    "time column": ("{}.csv", lambda p, s: pd.DataFrame(s, 0.8 * np.arange(len(s)), NAMES).to_csv(p, index_label="seconds"), {}),
}  # fmt: skip


def write_files(folder, form, series, ids=IDS):
    name, write, options = FILES[form]
    for label, scan in zip(ids, series, strict=True):
        path = folder / name.format(label)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, scan)
    return options


def write_table(folder, ids=IDS, **columns):
    """A table whose `score` is each row's place in `ids`."""
    path = folder / "table.csv"
    table = pd.DataFrame({"participant_id": ids, "score": range(len(ids)), **columns})
    table[::-1].to_csv(path, index=False)
    return path


def write_stack(folder, fc, ids=IDS):
    np.save(folder / "fc.npy", fc)
    (folder / "fc_ids.txt").write_text("\n".join(ids))
    return folder / "fc.npy"

"""Compute the atlas tables that ship in ``mmm_lib/data/atlases`` from their label volumes.

    python scripts/make_atlases.py ../shared/data/atlas

Only names, networks and centroids are written, never a volume.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd
from nilearn.image import load_img, resample_to_img

from mmm_lib.data.atlas import SUBCORTEX, parcel_key
from mmm_lib.data.atlas_files import TABLES, volume_centroids

COLUMNS = ["name", "alias", "hemisphere", "network", "x", "y", "z"]
GLASSER_NETWORKS = {
    "visual": "Vis",
    "somatosensory": "SomMot",
    "dorsal attention": "DorsAttn",
    "ventral attention": "SalVentAttn",
    "limbic": "Limbic",
    "frontoparietal": "Cont",
    "default mode": "Default",
}
LEAST_OVERLAP = 0.1  # of a parcel's voxels, for it to be given a network


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t")


def schaefer(volumes: Path, size: int, n_networks: int) -> pd.DataFrame:
    labels = read(volumes / f"schaefer{size}_labels.tsv")
    centroids = volume_centroids(volumes / f"schaefer{size}_17net.nii.gz")
    table = labels.join(centroids, on="index_17network")
    seven, seventeen = table["label_7network"], table["label_17network"]
    if n_networks == 7:
        return table.assign(name=seven, alias=seventeen, network=table["network_label"])
    table = table.assign(name=seventeen, alias=seven, network=table["network_label_17network"])
    return table.sort_values("index_17network")


def subcortex(volumes: Path) -> pd.DataFrame:
    table = read(volumes / "subcortex19.tsv")
    table = table.join(volume_centroids(volumes / "subcortex19.nii.gz"), on="index")
    table = table.set_index(table["label"].map(parcel_key)).loc[list(map(parcel_key, SUBCORTEX))]
    return table.assign(name=SUBCORTEX, network="Subcortical")


def rest_of_4s(folder: Path) -> pd.DataFrame:
    """The 56 parcels after the cortex. No volume of them is at hand, so they have names only."""
    names = read(folder / "atlas-4S456Parcels_dseg.tsv")["label"][400:]
    cerebellar = names.str.startswith("Cerebellar")
    return pd.DataFrame(
        {
            "name": names,
            "hemisphere": np.where(cerebellar, "M", names.str[0]),
            "network": np.where(cerebellar, "Cerebellum", "Subcortical"),
        }
    )


def networks_by_overlap(volumes: Path, name: str) -> pd.Series:
    """For each label, the one of Yeo's 7 networks, subcortex and cerebellum that it most holds."""
    cortex = read(volumes / "schaefer400_labels.tsv").set_index("index_17network")["network_label"]
    deep = read(volumes / "subcortex19.tsv").set_index("index")["label"]
    deep = deep.str.startswith("CEREBELLUM").map({True: "Cerebellum", False: "Subcortical"})
    image = load_img(volumes / f"{name}.nii.gz")
    labels = pd.Series(np.asarray(image.dataobj).ravel())

    def voxels(file: str, networks: pd.Series) -> pd.Series:
        moved = resample_to_img(volumes / file, image, interpolation="nearest")
        return pd.Series(np.asarray(moved.dataobj).ravel().astype(int)).map(networks)

    network = voxels("schaefer400_17net.nii.gz", cortex).fillna(voxels("subcortex19.nii.gz", deep))
    shares = pd.crosstab(labels, network.fillna("Other"), normalize="index")
    known = shares.drop(columns="Other")
    return known.idxmax(axis=1).where(known.max(axis=1) >= LEAST_OVERLAP, "Other")


def make_tables(folder: Path) -> dict[str, pd.DataFrame]:
    volumes = folder / "volumes"
    tables = {
        f"schaefer{size}-{n_networks}": schaefer(volumes, size, n_networks)
        for size in (100, 200, 400)
        for n_networks in (7, 17)
    }
    tables["subcortex19"] = subcortex(volumes)
    tables["4s56"] = rest_of_4s(folder)
    for name in ("glasser360", "gordon333", "power264", "aal116", "cc200", "cc400"):
        tables[name] = volume_centroids(volumes / f"{name}.nii.gz")

    glasser, gordon = (read(volumes / f"{name}.tsv") for name in ("glasser360", "gordon333"))
    tables["glasser360"]["name"] = list(glasser["label"])
    tables["glasser360"]["network"] = list(glasser["community_yeo"].map(GLASSER_NETWORKS))
    tables["gordon333"]["name"] = list(gordon["label"])
    tables["gordon333"]["network"] = list(gordon["network_label"].fillna("Other"))
    power = (volumes / "power264_names.txt").read_text().split()
    tables["power264"]["name"] = power
    tables["power264"]["network"] = [re.sub(r"_\d+$", "", name) for name in power]
    tables["aal116"]["name"] = (volumes / "aal116_names.txt").read_text().split()
    for name in ("cc200", "cc400"):
        tables[name]["name"] = [f"Parcel_{label}" for label in tables[name].index]
    for name in ("aal116", "cc200", "cc400"):
        tables[name]["network"] = networks_by_overlap(volumes, name)
    return {name: table.reindex(columns=COLUMNS) for name, table in tables.items()}


def as_text(table: pd.DataFrame) -> str:
    table = table.dropna(axis=1, how="all")
    return table.to_csv(sep="\t", index=False, float_format="%.1f", lineterminator="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds volumes/ and XCP-D's table of 4S456")
    for name, table in make_tables(parser.parse_args().folder).items():
        (TABLES / f"{name}.tsv").write_text(as_text(table), encoding="utf-8")

"""Write the example study beside this file. Everyone in it is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd

from mmm_lib.data.simulator import DESIGNS, N_TRAITS, Population

POPULATION = Population(n_parcels=64, structure_seed=0)  # that of the `book` study's sources
SAMPLES = {"": (100, 1), "new_": (60, 201)}  # file prefix: people, first ID


def draw(n_people: int, first_id: int) -> tuple[np.ndarray, pd.DataFrame]:
    rng = np.random.default_rng(first_id)
    traits = rng.standard_normal((n_people, N_TRAITS))
    body, cognition, mental_health, _ = POPULATION.domains @ traits.T

    def noise(spread: float) -> np.ndarray:
        return rng.normal(0, spread, n_people)

    age = 0.8 * body + noise(0.6)
    table = pd.DataFrame(
        {
            "participant_id": [f"sim-{first_id + number:03d}" for number in range(n_people)],
            "age": np.round(50 + 9 * age),
            "sex": rng.choice(["F", "M"], n_people),
            "mean_fd": np.round(0.15 * np.exp(noise(0.4)), 3),
            "memory": np.round(100 + 15 * (0.6 * cognition - 0.3 * age + noise(0.74))),
            "diagnosis": np.where(0.6 * mental_health + noise(0.8) > 0.2, "patient", "control"),
            "grip": np.round(35 + 8 * (-0.8 * age + noise(0.6)), 1),  # depends on age alone
        }
    )
    table.loc[rng.choice(n_people, 3, replace=False), "memory"] = np.nan
    return POPULATION.scan(DESIGNS["HCP-YA"], traits, rng).astype(np.float16), table


def write(folder: Path) -> None:
    for prefix, sample in SAMPLES.items():
        fc, table = draw(*sample)
        ids, parcels = table["participant_id"].to_numpy(str), np.array(POPULATION.parcels)
        np.savez_compressed(folder / f"{prefix}fc.npz", fc=fc, ids=ids, parcels=parcels)
        table.to_csv(folder / f"{prefix}participants.csv", index=False, float_format="%g")


if __name__ == "__main__":
    write(Path(__file__).parent)

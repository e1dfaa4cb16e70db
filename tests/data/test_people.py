"""Repeat visits are found from IDs, columns and likeness, and strangers stay apart."""

import numpy as np
import pandas as pd
import pytest

from mmm_lib.data.likeness import alike_pairs
from mmm_lib.data.people import join_groups, join_likely, person_keys
from mmm_lib.models.log_fc import log_fc

PARCELS = 190  # the first so many of each atlas, to keep log-FC quick


def kernel(fc):
    logs = log_fc(fc[:, : PARCELS * (PARCELS - 1) // 2])
    return logs @ logs.T


@pytest.fixture(scope="module")
def stages(shared_data):
    table = pd.read_csv(shared_data / "stages/scans.tsv", sep="\t")
    people, visits = (pd.factorize(table[name])[0] for name in ("participant_id", "session"))
    return np.load(shared_data / "stages/fc.npy"), people, visits


@pytest.mark.parametrize(
    "forms",
    [
        ("{}_T1", "{}_T2"),
        ("{}_pre", "{}_POST"),
        ("{}V1", "{}V02"),
        ("{}_baseline", "{}-follow-up"),
        ("{}", "{}_retest"),
        ("{}.bl", "{}.6m"),
        ("{}_week_0", "{}_week_12"),
        ("pre_{}", "post_{}"),
        ("{}_REST1_LR", "{}_REST2_RL"),
        ("{}_tp1_fc", "{}_tp2_fc"),
    ],
)
def test_words_for_a_visit_are_no_part_of_a_person(forms):
    ids = [form.format(f"P{n:03d}") for n in range(6) for form in forms]
    assert join_groups([person_keys(ids)]).tolist() == np.repeat(range(6), 2).tolist()


@pytest.mark.parametrize("form", ["{g}_T{n}", "{g}_{n}", "{n}_{g}", "{g}_M{n:02d}", "{g}V{n}"])
def test_numbers_within_a_group_are_people(form):
    ids = [form.format(g=group, n=n) for group in ("CON", "PAT", "site1") for n in range(12)]
    assert len(set(person_keys(ids))) == 36


@pytest.mark.parametrize("form", ["{p}_{v}", "{p}{letter}", "{v}-{p}", "x_{p}_2019{v}{p}", "mrn2"])
def test_unclear_stems_and_columns_count_only_if_the_scans_agree(stages, form):
    fc, people, visits = stages
    rows = zip(people, visits, strict=True)
    table = pd.DataFrame(index=[form.format(p=p, v=v, letter="ab"[v]) for p, v in rows])
    if form == "mrn2":
        table = pd.DataFrame({form: [f"x{person}" for person in people]}).astype(object)
    found, evidence = join_likely(table, fc, np.arange(92))
    assert found.tolist() == people.tolist()
    assert len(evidence) == 1
    shuffled = np.random.default_rng(0).permutation(fc)
    assert join_likely(table, shuffled, np.arange(92))[1] == []


def test_a_column_named_patient_is_people_unless_it_is_a_diagnosis():
    fc, alone = np.random.default_rng(0).normal(size=(12, 10)), np.arange(12)
    found, evidence = join_likely(pd.DataFrame({"Patient": alone // 2}), fc, alone)
    assert (found.tolist(), evidence) == ((alone // 2).tolist(), ["the column 'Patient'"])
    assert join_likely(pd.DataFrame({"Patient": alone % 2}), fc, alone)[1] == []


def test_likeness_alone_finds_the_repeat_visits_of_stages(stages):
    fc, people, _ = stages
    alike = kernel(fc)
    pairs = alike_pairs(alike, np.arange(92))
    assert all(people[a] == people[b] for a, b in pairs)
    assert len(pairs) >= 35  # of 37, with fewer than half of the parcels
    assert alike_pairs(alike, people) == []
    slip = np.append(99, people[1:])
    assert alike_pairs(alike, slip) == [(0, 1)]


@pytest.mark.parametrize("name", ["abide", "adhd200", "fcp"])
def test_no_clean_site_is_regrouped(shared_data, name):
    fc = np.load(shared_data / name / "fc.npy")
    table = pd.read_csv(shared_data / name / "participants.tsv", sep="\t", index_col=0)
    assert len(set(person_keys(list(table.index)))) == len(table)
    for rows in table.groupby("SITE_ID" if name == "abide" else "site").indices.values():
        alone = np.arange(len(rows))
        assert join_likely(table.iloc[rows], fc[rows], alone)[1] == []
        assert alike_pairs(kernel(fc[rows]), alone) == []

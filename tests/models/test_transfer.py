from dataclasses import replace

import numba
import numpy as np
import pytest
import torch

import mmm_lib as mmm
from benchmarks.plain_transfer import LastTwoLayers, plain_fine_tune
from mmm_lib.evaluation.metrics import cod
from mmm_lib.models import transfer, transfer_sgd
from mmm_lib.models.network_weights import HiddenBlock, Linear
from mmm_lib.models.splits import shuffled_folds


def random_block(rng, n_inputs=12, n_hidden=8):
    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    linear = Linear(normal(n_inputs, n_hidden) / n_inputs**0.5, normal(n_hidden))
    return HiddenBlock(linear, 1 + 0.5 * normal(n_hidden), normal(n_hidden))


def random_problem(block, k, rng, copies=False):
    people = rng.integers(k, size=k) if copies else np.arange(k)
    activations = rng.normal(size=(k, len(block.linear.weight)))[people]
    y = activations[:, :2] + rng.normal(size=(k, 2))[people]
    return transfer.Problem.draw(block, activations, y, people, shuffled_folds(people, rng), rng)


@pytest.mark.parametrize(
    ("k", "copies", "n_inputs"),
    [(7, False, 3), (10, False, 12), (10, False, 40), (53, True, 120), (110, False, 12)],
)
def test_the_compiled_loop_equals_a_plain_torch_loop(k, copies, n_inputs):
    rng = np.random.default_rng(k)
    block = random_block(rng, n_inputs)
    problems = [random_problem(block, k, rng, copies) for _ in range(2)]
    new = rng.normal(size=(20, n_inputs))
    for problem, tuned in zip(problems, transfer.fine_tune(block, problems), strict=True):
        assert np.abs(tuned.weights[0, :, :-1].T - block.linear.weight).max() > 1e-5
        for column in range(2):
            rate, expected = plain_fine_tune(block, problem, column, new)
            assert tuned.rates[column] == rate
            np.testing.assert_allclose(tuned.predict(new)[:, column], expected, atol=1e-4)


@pytest.mark.parametrize("bias", [-9, 9])
def test_units_that_are_never_or_always_active_train_as_in_torch(bias):
    rng = np.random.default_rng(0)
    block = random_block(rng)
    block.linear.bias[:5] = bias
    problem, new = random_problem(block, 47, rng), rng.normal(size=(20, 12))
    (tuned,) = transfer.fine_tune(block, [problem])
    rate, expected = plain_fine_tune(block, problem, 0, new)
    assert tuned.rates[0] == rate
    np.testing.assert_allclose(tuned.predict(new)[:, 0], expected, atol=1e-4)


def test_a_rate_that_diverges_is_passed_over_as_in_torch():
    rng = np.random.default_rng(0)
    block = random_block(rng)
    problem = random_problem(block, 110, rng)
    problem = replace(problem, activations=40 * problem.activations)
    (tuned,) = transfer.fine_tune(block, [problem])
    rate, expected = plain_fine_tune(block, problem, 0, problem.activations)
    assert tuned.rates[0] == rate < 1e-3
    np.testing.assert_allclose(tuned.predict(problem.activations)[:, 0], expected, atol=1e-3)


def test_other_phenotypes_change_no_answer():
    rng = np.random.default_rng(0)
    block = random_block(rng)
    both = random_problem(block, 40, rng, copies=True)
    parts = {name: getattr(both, name)[..., 1:] for name in ("phenotypes", "heads", "biases")}
    together, alone = transfer.fine_tune(block, [both, replace(both, **parts)])
    np.testing.assert_array_equal(together.weights[1:], alone.weights)
    assert len(transfer_sgd.train.signatures) == 1  # each further one takes seconds to compile


def test_arrays_that_do_not_fit_never_reach_the_compiled_loop(monkeypatch):
    rng = np.random.default_rng(0)
    block = random_block(rng)
    problem, larger = random_problem(block, 10, rng), random_problem(block, 11, rng)
    for name in ("activations", "phenotypes", "folds", "final"):
        with pytest.raises(ValueError, match="one row for each person"):
            transfer.fine_tune(block, [replace(problem, **{name: getattr(larger, name)})])
    with pytest.raises(ValueError, match="shapes"):
        transfer.fine_tune(random_block(rng, n_hidden=9), [problem])
    monkeypatch.setattr(transfer, "MAX_SCANS", 10)
    with pytest.raises(ValueError, match="at most 10 people"):
        transfer.fine_tune(block, [larger])


def test_it_compiles_where_no_folder_can_keep_the_result(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])

    def double(value):
        return 2 * value

    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(double)
    assert transfer_sgd.compiled(double)(4) == 8


def test_copies_of_a_person_have_one_role_in_every_fit():
    rng = np.random.default_rng(0)
    people = rng.integers(15, size=30)
    for fold in shuffled_folds(people, rng):
        plan = transfer.Schedule.draw(people, fold, rng)
        roles = [set(people[rows]) for rows in (plan.epochs[0], plan.validation, plan.held_out)]
        assert sum(map(len, roles)) == len(set(people))


@pytest.mark.parametrize(("k", "noise"), [(12, 0.1), (45, 0.3), (45, 30)])
def test_finetune_equals_a_plain_torch_loop(k, noise, small_sources, small_target):
    network, unit = small_sources.network, mmm.normalize(small_target.fc)
    outputs, inputs = network(unit), torch.tensor(network.frozen_activations(unit)).float()
    y = 7 - outputs[:k, 2] + noise * np.random.default_rng(k).normal(size=k)
    z = (y - y.mean()) / y.std()
    choices = [(column, sign) for column in range(outputs.shape[1]) for sign in (1, -1)]
    column, sign = max(choices, key=lambda c: cod(z, c[1] * outputs[:k, c[0]], 0))
    model = LastTwoLayers(network.hidden[-1], sign * network.output.weight[:, column])
    model.head.bias.data.fill_(float(sign * network.output.bias[column]))
    plan = transfer.Schedule.draw(
        np.arange(k), np.empty(0, int), np.random.default_rng([5, 1]), 100
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, weight_decay=1e-7)
    states = [model(inputs).detach().numpy()]
    for epoch, order in enumerate(plan.epochs, start=1):
        for batch in torch.tensor(order).split(32):
            optimizer.zero_grad()
            (model(inputs[batch]) - torch.tensor(z)[batch]).square().mean().backward()
            optimizer.step()
        if epoch % 10 == 0:
            states.append(model(inputs).detach().numpy())
    best = min(states, key=lambda state: np.square(state[:k] - z)[plan.validation].sum())
    ours = mmm.MetaMatching(small_sources, "finetune", 5).fit(small_target.fc[:k], y)
    np.testing.assert_allclose((ours.predict(small_target) - y.mean()) / y.std(), best, atol=1e-3)

import numpy as np
import pytest
import torch

import mmm_lib as mmm
from benchmarks.plain_transfer import LastTwoLayers, plain_fine_tune
from mmm_lib.evaluation.metrics import cod
from mmm_lib.models import transfer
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
    [(10, False, 12), (10, False, 40), (53, True, 120), (110, False, 12)],
)
def test_batched_equals_a_plain_torch_loop(k, copies, n_inputs):
    rng = np.random.default_rng(k)
    block = random_block(rng, n_inputs)
    problems = [random_problem(block, k, rng, copies) for _ in range(2)]
    new = rng.normal(size=(20, n_inputs))
    for problem, tuned in zip(problems, transfer.fine_tune(block, problems), strict=True):
        assert np.abs(tuned.weights[:-1, :, 0] - block.linear.weight).max() > 1e-5
        for column in range(2):
            rate, expected = plain_fine_tune(block, problem, column, new)
            assert tuned.rates[column] == rate
            np.testing.assert_allclose(tuned.predict(new)[:, column], expected, atol=1e-4)


def test_chunk_size_changes_no_answer(monkeypatch):
    rng = np.random.default_rng(0)
    block = random_block(rng)
    problems = [random_problem(block, 40, rng, copies=True) for _ in range(4)]
    together = transfer.fine_tune(block, problems)
    monkeypatch.setitem(transfer.CHUNK_VALUES, "cpu", 1)
    for a, b in zip(together, transfer.fine_tune(block, problems), strict=True):
        np.testing.assert_allclose(a.weights, b.weights, atol=1e-5)


def test_copies_of_a_person_have_one_role_in_every_fit():
    rng = np.random.default_rng(0)
    people = rng.integers(15, size=30)
    for fold in shuffled_folds(people, rng):
        plan = transfer.Schedule.draw(people, fold, rng)
        roles = [set(people[rows]) for rows in (plan.epochs[0], plan.validation, plan.held_out)]
        assert sum(map(len, roles)) == len(set(people))


@pytest.mark.parametrize("keep_weights", [False, True])
@pytest.mark.parametrize("weights_only", [False, True])
def test_the_gpu_branch_keeps_its_tensors_on_one_device(keep_weights, weights_only):
    # torch's "meta" device has shapes and no values, so it needs no GPU.
    rng = np.random.default_rng(0)
    block = random_block(rng)
    problem = random_problem(block, 10, rng)
    fits = [transfer._Fit(problem, problem.final, np.full(2, 1e-3))]
    on_cpu, elsewhere = (
        transfer._Batch(
            block, fits, transfer.TRANSFER, device, keep_weights, weights_only
        ).best_epochs()
        for device in ("cpu", "meta")
    )
    assert [(part.shape, True) for part in on_cpu] == [(p.shape, p.is_meta) for p in elsewhere]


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

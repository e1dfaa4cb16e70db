import numpy as np
import pytest

from benchmarks.plain_transfer import plain_fine_tune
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
        transfer._Batch(block, fits, device, keep_weights, weights_only).best_epochs()
        for device in ("cpu", "meta")
    )
    assert [(part.shape, True) for part in on_cpu] == [(p.shape, p.is_meta) for p in elsewhere]

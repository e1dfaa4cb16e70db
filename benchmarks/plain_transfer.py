"""Fine-tuning the obvious way, one torch model a fit: the tests' oracle and the yardstick."""

import copy

import numpy as np
import torch
from torch import nn

from mmm_lib.models.network_weights import HiddenBlock
from mmm_lib.models.transfer import Problem, Schedule


class LastTwoLayers(nn.Module):
    def __init__(self, block: HiddenBlock, head: np.ndarray) -> None:
        super().__init__()
        self.hidden, self.head = nn.Linear(*block.linear.weight.shape), nn.Linear(len(head), 1)
        self.scale, self.shift = torch.tensor(block.scale), torch.tensor(block.shift)
        with torch.no_grad():
            self.hidden.weight.copy_(torch.tensor(block.linear.weight.T))
            self.hidden.bias.copy_(torch.tensor(block.linear.bias))
            self.head.weight.copy_(torch.tensor(head[None]))
            self.head.bias.fill_(0.01)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.hidden(inputs).relu() * self.scale + self.shift)[:, 0]


def _fit(model: nn.Module, x: torch.Tensor, y: torch.Tensor, plan: Schedule, rate: float) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, momentum=0.9, weight_decay=1e-5)
    lowest, waited, best = np.inf, 0, copy.deepcopy(model.state_dict())
    for order in plan.epochs:
        for batch in torch.tensor(order).split(32):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            loss = float(nn.functional.mse_loss(model(x[plan.validation]), y[plan.validation]))
        waited += 1
        if loss < lowest:
            lowest, waited = loss, 0
            best = {name: value.clone() for name, value in model.state_dict().items()}
        if waited == 5:
            break
    model.load_state_dict(best)


def plain_fine_tune(
    block: HiddenBlock, problem: Problem, column: int, new: np.ndarray
) -> tuple[float, np.ndarray]:
    """One phenotype's chosen rate, and its predictions for the activations `new`."""
    x = torch.tensor(problem.activations, dtype=torch.float32)
    y = torch.tensor(problem.phenotypes[:, column], dtype=torch.float32)
    errors = dict.fromkeys([1e-3, 1e-4, 1e-5], 0.0)
    for rate in errors:
        for plan in problem.folds:
            model = LastTwoLayers(block, problem.heads[:, column])
            _fit(model, x, y, plan, rate)
            errors[rate] += float((model(x) - y).detach()[plan.held_out].square().sum())
    rate = min(errors, key=errors.__getitem__)
    model = LastTwoLayers(block, problem.heads[:, column])
    _fit(model, x, y, problem.final, rate)
    return rate, model(torch.tensor(new, dtype=torch.float32)).detach().numpy()

"""A compiled query as a layer of a PyTorch model. It runs on the processor, in double precision."""

from copy import deepcopy
from typing import Any

import torch


class Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, query: Any) -> None:
        super().__init__()
        self.query = query

    def forward(self, weights: Any = None, evidence: Any = None) -> Any:
        """The answers, with the type and on the device of the weights."""
        if not torch.is_tensor(weights):
            weights = torch.tensor(self.query.weights if weights is None else weights, dtype=torch.float64)
        weights = weights if weights.is_floating_point() else weights.double()
        return _Answers.apply(weights, _array(evidence), self.query)

    def extra_repr(self) -> str:
        return repr(self.query)


class _Answers(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, weights: Any, evidence: Any, query: Any) -> Any:
        context.save_for_backward(weights)
        context.evidence, context.query = evidence, query
        return torch.from_numpy(query(_array(weights), evidence)).to(weights)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, upstream: Any) -> tuple[Any, None, None]:
        (weights,) = context.saved_tensors
        slopes = context.query.gradient(_array(weights), _array(upstream), context.evidence)
        # One row of weights may have stood for all cases.
        return torch.from_numpy(slopes).sum_to_size(weights.shape).to(weights), None, None


def _array(value: Any) -> Any:
    """A copy, since its owner may change it before the backward pass."""
    if torch.is_tensor(value):
        return value.detach().to("cpu", torch.float64, copy=True).numpy()
    return deepcopy(value)

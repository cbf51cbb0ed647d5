"""How the weights move: Muon for convolutions that start from scratch, and AdamW for the rest."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from spheroid.core.detection.gldl.network import Network

_RATE = 6e-3
_PRETRAINED_RATE = 2e-4
_DECAY = 0.05
_MOMENTUM = 0.9
_WARM_UP = 0.03  # of the training
_COOL_DOWN = 0.7
_LARGEST_GRADIENT = 10.0
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Optimizer:
    def __init__(self, network: Network, *, pretrained: bool) -> None:
        self._weights = list(network.parameters())
        known = list(network.backbone.parameters()) if pretrained else []
        fresh = [each for each in self._weights if not any(each is other for other in known)]

        def hidden(weight: Tensor) -> bool:
            return weight.ndim == 4 and weight.shape[1] > 3 and weight is not network.output.weight

        groups = [
            {"params": [each for each in fresh if not hidden(each)], "peak": _RATE, "weight_decay": 0},
            {"params": known, "peak": _PRETRAINED_RATE, "weight_decay": _DECAY},
        ]
        self._parts = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True), _Muon(filter(hidden, fresh))

    def step(self, share: float) -> None:
        """Follows the gradients, at the rate for this share of the training."""
        nn.utils.clip_grad_norm_(self._weights, _LARGEST_GRADIENT)
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = group["peak"] * min(0.02 + share / _WARM_UP, 1, (1 - share) / _COOL_DOWN)
            part.step()
            part.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": value
            for number, part in enumerate(self._parts)
            for index, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states: list[dict[int, dict[str, Tensor]]] = [{} for _ in self._parts]
        for key, value in tensors.items():
            number, index, name = key.split(".")
            states[int(number)].setdefault(int(index), {})[name] = value
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(part.state_dict() | {"state": state})
            # A file holds them in plain order, and the fused update takes them in their weight's.
            for weight, moments in part.state.items():
                for name, value in moments.items():
                    if value.ndim:
                        moments[name] = torch.empty_like(weight).copy_(value)


class _Muon(torch.optim.Optimizer):
    """Momentum whose singular values are all brought near 1 (Jordan et al., 2024).

    torch's own takes no convolutions, and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__(weights, {"lr": _RATE, "peak": _RATE})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            ahead = weight.grad.lerp(state["momentum"], _MOMENTUM).permute(0, 2, 3, 1)
            direction = _orthogonal(ahead.flatten(1))
            # As large as a typical AdamW update, so that the two share a rate.
            size = 0.2 * max(direction.shape) ** 0.5
            weight.mul_(1 - group["lr"] * _DECAY)
            weight.sub_(direction.reshape(ahead.shape).permute(0, 3, 1, 2), alpha=group["lr"] * size)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix

"""Softmax regression: one linear layer."""

from torch import Tensor, nn


class SoftmaxRegression(nn.Module):
    """Maps features to one logit for each class: logits = x @ W.T + b.

    There is no softmax here. `CrossEntropyLoss` applies it, in a numerically stable form.
    For probabilities, call `model(x).softmax(dim=1)`.
    """

    def __init__(self, n_features: int, n_classes: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(n_features, n_classes, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x)

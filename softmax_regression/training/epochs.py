"""Book-keeping around the Adam and SGD loop: the history, divergence and Ctrl-C."""

import math
from types import TracebackType
from typing import NamedTuple, Self

from torch import Tensor, nn

from ..base.errors import UserError
from ..saved.model import SavedModel
from ..settings import Settings
from .dataset import Dataset
from .exact import shortfall
from .network import Network, only_layer
from .record import Training

COLUMNS = ("epoch", "train_loss", "test_loss", "train_accuracy", "test_accuracy")


class Score(NamedTuple):
    loss: float
    accuracy: float


class EpochLog:
    """As a context, it turns Ctrl-C into the end of training, after the last finished epoch."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self.interrupted = module, False
        self.moved = math.inf  # how far the weights went in the last epoch
        self._rows: list[tuple[float | None, ...]] = []
        self._last = 0, self._snapshot()  # one value, so that Ctrl-C cannot part the two

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        epochs, state = self._last
        self.interrupted = isinstance(error, KeyboardInterrupt) and epochs > 0
        if self.interrupted:
            del self._rows[epochs:]
            self.module.load_state_dict(state)
        return self.interrupted

    def record(self, epoch: int, train: Score, test: Score | None) -> None:
        state, before = self._snapshot(), self._last[1]
        steps = (state[name] - before[name] for name, _ in self.module.named_parameters())
        self.moved = math.hypot(*(float(step.cpu().double().norm()) for step in steps))
        if not math.isfinite(train.loss + self.moved):
            raise UserError(
                f"training diverged: the loss became {train.loss} in epoch {epoch}. Lower --lr, "
                "keep --standardize true, or use --solver newton."
            )
        test_loss, test_accuracy = test or (None, None)
        self._rows.append((epoch, train.loss, test_loss, train.accuracy, test_accuracy))
        self._last = epoch, state

    def training(self, data: Dataset, settings: Settings) -> Training:
        history = dict(zip(COLUMNS, map(list, zip(*self._rows, strict=True)), strict=True))
        C, layer = settings.fixed_C or math.inf, only_layer(self.module.eval(), data)
        if layer is None:
            return Training(Network(self.module), history, C, interrupted=self.interrupted)
        bias = None if layer.bias is None else layer.bias.numpy(force=True)
        weight, problem = layer.weight.numpy(force=True), None
        model = SavedModel(weight, bias, data.classes, data.features, data.source.origin)
        if settings.kind != "built-in" and not self.interrupted:
            problem = shortfall(
                model, data.train, data.train.fitting_weights(settings.class_weight), C
            )
        return Training(model, history, C, problem=problem, interrupted=self.interrupted)

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.module.state_dict().items()}

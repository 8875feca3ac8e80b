"""Book-keeping around the Adam and SGD loop: history, the screen, divergence and Ctrl-C."""

import math
from types import TracebackType
from typing import Self

import torch
from torch import Tensor, nn

from .base.arrays import spans
from .base.errors import UserError
from .config import Settings
from .dataset import Dataset
from .exact import room_to_improve
from .progress import progress_bar
from .results import Training
from .tensors import Tensors

COLUMNS = ("epoch", "train_loss", "test_loss", "train_accuracy", "test_accuracy")


class EpochLog:
    def __init__(self, linear: nn.Linear, rows: Tensors, data: Dataset, settings: Settings) -> None:
        self.linear, self.data, self.settings = linear, data, settings
        self.train = rows.reweighted(data.train.weights)  # scores leave class weights out
        self.test = (
            Tensors(data.test, data.test.weights, rows.width, rows.device) if data.test else None
        )
        self.interrupted = False
        # Each finished epoch's row and the weights that go with it, so Ctrl-C cannot part them.
        self.rows: list[tuple[float | None, ...]] = []
        self.last = 0, self._snapshot()

    def __enter__(self) -> Self:
        self.bar = progress_bar("Training", "epochs", total=self.settings.epochs)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self.bar.close()
        epochs, weights = self.last
        self.interrupted = kind is KeyboardInterrupt and epochs > 0
        if self.interrupted:
            del self.rows[epochs:]
            nn.utils.vector_to_parameters(weights, self.linear.parameters())
            print(f"\nInterrupted: saving the model as it was after epoch {epochs}.")
        elif kind is None and epochs < self.settings.epochs:
            print(f"Stopped after epoch {epochs}: the weights moved less than tol.")
        return self.interrupted

    def record(self, epoch: int) -> float:
        """Score the model as it stands. Returns how far the weights moved in this epoch."""
        train_loss, train_accuracy = self._score(self.train)
        test_loss, test_accuracy = self._score(self.test) if self.test else (None, None)
        weights = self._snapshot()
        moved = float((weights - self.last[1]).double().norm())
        if not math.isfinite(train_loss + moved):
            raise UserError(
                f"training diverged: the loss became {train_loss} in epoch {epoch}. Lower --lr, "
                "keep --standardize true, or use --solver newton."
            )
        self.rows.append((epoch, train_loss, test_loss, train_accuracy, test_accuracy))
        self.last = epoch, weights
        self.bar.update()
        if epoch % self.settings.log_every == 0 or epoch == self.settings.epochs:
            line = f"epoch {epoch:>{len(str(self.settings.epochs))}}  train loss {train_loss:.4f}"
            self.bar.clear()
            print(line + (f"  test loss {test_loss:.4f}" if self.test else ""), flush=True)
        return moved

    def training(self) -> Training:
        history = dict(zip(COLUMNS, map(list, zip(*self.rows, strict=True)), strict=True))
        C, problem = self.settings.fixed_C or math.inf, None
        if self.settings.kind != "built-in" and not self.interrupted:
            before, after = room_to_improve(self.linear, self.data, self.settings)
            if before - after > max(0.02 * before, 0.01):
                problem = (
                    f"a few exact steps would lower the objective from {before:.3f} to {after:.3f}"
                )
        return Training(history, C, problem=problem, interrupted=self.interrupted)

    def _snapshot(self) -> Tensor:
        return nn.utils.parameters_to_vector(self.linear.parameters()).detach()

    @torch.no_grad()
    def _score(self, rows: Tensors) -> tuple[float, float]:
        loss = right = total = 0.0
        for span in spans(len(rows), self.linear.in_features + self.linear.out_features):
            x, y, weights = rows[span]
            logits, weights = self.linear(x), weights.double()
            loss += float(
                nn.functional.cross_entropy(logits, y, reduction="none").double() @ weights
            )
            right += float(weights[logits.argmax(1) == y].sum())
            total += float(weights.sum())
        return loss / total, right / total

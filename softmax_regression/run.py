"""One run of train.py: its folder, what it prints, and the files that it writes."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import torch
import yaml
from matplotlib.figure import Figure

from .base.arrays import softmax
from .base.errors import UserError
from .base.files import run_folder, write_text
from .config import Settings
from .dataset import Dataset
from .diagnoses import diagnose
from .report import figures, style
from .report.page import render_page
from .results import Results, Scores
from .saved_model import SavedModel
from .solver.devices import usable_device
from .solver.team import current_team, joined
from .summary import data_lines, fit_lines, solver_line
from .tables.write import probability_columns, write_table

ON_SCREEN = 30  # names in a list


@contextmanager
def start_run(settings: Settings) -> Iterator[Run]:
    """Whatever can be refused is refused here, before any training."""
    team, device = current_team(), usable_device(settings.device)
    if team.size > 1 and settings.solver != "newton":
        raise UserError(
            f"{settings.solver} runs in one process. Under torchrun, use --solver newton."
        )
    with ExitStack() as stack:
        stack.enter_context(joined(team, device))
        folder = None
        if team.rank == 0:
            folder = stack.enter_context(run_folder(settings.out, settings.name))
        else:
            stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
        print(solver_line(settings), flush=True)
        try:
            yield Run(settings, folder or Path(), writes=folder is not None)
        except torch.OutOfMemoryError, MemoryError:
            raise UserError(
                "out of memory. Use fewer rows or columns, or a .npy matrix, which is read in "
                "blocks."
            ) from None


@dataclass
class Run:
    settings: Settings
    folder: Path
    writes: bool
    diagnoses: list[str] = field(default_factory=list)

    def describe(self, data: Dataset) -> None:
        data.reference(self.settings)
        print(*data_lines(data, self.settings, ON_SCREEN), sep="\n", flush=True)

    def save(self, results: Results) -> None:
        """The model first, so that nothing after it can cost it."""
        folder = self.folder
        results.model.save(folder)
        write_text(
            folder / "config.yaml",
            yaml.safe_dump(self.settings.to_dict(), sort_keys=False, allow_unicode=True),
        )
        write_table([pl.DataFrame(results.training.history)], folder / "history.csv")
        self.diagnoses = diagnose(results)
        metrics = results.metrics | {"diagnoses": self.diagnoses}
        write_text(
            folder / "metrics.json", json.dumps(metrics, indent=2, ensure_ascii=False) + "\n"
        )
        write_table([results.coefficients], folder / "coefficients.csv")
        if results.test:
            write_table(_predictions(results.test, results.model), folder / "predictions.csv")
        for line in fit_lines(results, ON_SCREEN):
            print(line)
        print(
            f"{results.shown.name.capitalize()} accuracy: {results.shown.tally.sentence()}",
            flush=True,
        )
        for diagnosis in self.diagnoses:
            print(f"Warning: {diagnosis}")

    def report(self, results: Results, plots: list[Callable[[Results], Figure]]) -> None:
        pictures = []
        for plot in [*plots, *figures.for_run(results)] if self.settings.plots else []:
            picture = self.folder / f"{plot.__name__}.png"
            try:
                style.draw(plot, results, picture)
                pictures.append(picture)
            except Exception as error:
                print(f"Could not draw {picture.name}: {error!r}", file=sys.stderr)
        write_text(self.folder / "report.html", render_page(results, self.diagnoses, pictures))
        if results.lettering.key:
            print("The plots number the names that they cannot draw; the key is in report.html.")
        print(f"Saved in {self.folder}. Open report.html there to see it all.")


def _predictions(scores: Scores, model: SavedModel) -> Iterator[pl.DataFrame]:
    part, names = scores.part, pl.Series(model.classes)
    for span in model.spans(len(part)):
        known = {
            "row": part.rows[span],
            "true": names.gather(part.y[span]),
            "predicted": names.gather(scores.predicted[span]),
        }
        p = softmax(model.logits(part.X[span]).T).T
        yield pl.DataFrame(known).hstack(probability_columns(p, model.classes))

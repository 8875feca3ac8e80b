"""One run of train.py: its folder, its processes, and what it prints."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from ..analysis.results import analyse
from ..base.errors import UserError
from ..base.files import run_folder
from ..report.document import document
from ..report.folder import write_document, write_results
from ..report.style import Plot
from ..report.summary import data_lines, result_lines, solver_line
from ..settings import Settings
from ..solver import current_team, joined, usable_device
from ..training.dataset import Dataset
from ..training.record import Training


@dataclass(frozen=True)
class Session:
    settings: Settings
    folder: Path | None  # under torchrun, only the first process has one
    bar: Any  # shows on a terminal, once the work has taken a second

    def describe(self, data: Dataset) -> None:
        print(*data_lines(data, self.settings), sep="\n", flush=True)

    def progress(self, stage: str | None) -> None:
        if stage:
            self.bar.set_description(stage, refresh=False)
        self.bar.update(0 if stage else 1)

    def finish(self, data: Dataset, training: Training, plots: Sequence[Plot]) -> None:
        """Score the model, save it, and draw the pictures."""
        self.bar.close()
        if self.folder is None:
            return
        results = analyse(data, training, self.settings)
        write_results(results, self.folder)
        print(*result_lines(results), sep="\n", flush=True)
        made = document(results, plots)
        write_document(made, self.folder)
        for failure in made.failures:
            print(failure, file=sys.stderr)
        if made.has_key:
            print("The plots number the names that they cannot draw; the key is in report.html.")
        shown = (
            self.folder.relative_to(Path.cwd())
            if self.folder.is_relative_to(Path.cwd())
            else self.folder
        )
        print(f"Saved in {shown}. Open report.html there to see it all.")


@contextmanager
def start_run(settings: Settings) -> Iterator[Session]:
    """Whatever can be refused is refused here, before any training."""
    team, device = current_team(), usable_device(settings.device, settings.solver == "newton")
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
        hidden = None if folder else True  # None: unless standard error is a terminal
        bar = tqdm(desc="Fitting", unit=" iterations", delay=1, leave=False, disable=hidden)
        try:
            yield Session(settings, folder, stack.enter_context(bar))
        except torch.OutOfMemoryError, MemoryError:
            raise UserError(
                "out of memory. Use fewer rows or columns, or a .npy matrix, which is read in "
                "blocks."
            ) from None

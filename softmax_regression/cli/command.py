"""How a command ends: its exit status, a mistake as one line, signals and closed pipes."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from ..base.errors import UserError

INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143  # the shell's: 128 + the signal


class _Screen:
    """Printing goes on when its reader has left, so `train.py | head` still saves its run.

    Data is written to `buffer`, which does raise: `predict.py | head` has no reason to go on.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(BrokenPipeError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            self.discard()

    def discard(self) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def _as_ctrl_c(number: int, frame: object) -> NoReturn:
    # `timeout` and schedulers may signal both the process and its group. The second signal must
    # not cut short the saving that the first began.
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def run_command(main: Callable[[], int | None]) -> NoReturn:
    # The imports left a million objects behind. Unless they are set aside, the garbage collector
    # walks them again and again, for half a second in all. Later imports must stay collectable:
    # torch.optim loads triton, which reports every object of its own that outlives the process.
    gc.freeze()
    gc.set_threshold(100_000)  # and those later imports leave as many again
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.stdout, sys.stderr = (screen := _Screen(sys.stdout)), _Screen(sys.stderr)
    signal.signal(signal.SIGTERM, _as_ctrl_c)
    try:
        status = main()
        screen.flush()
    except BrokenPipeError:
        status = PIPE_CLOSED
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        status = INTERRUPTED
    try:
        screen.flush()
    except OSError:  # such as a full disk, which Python would report again on leaving
        screen.discard()
    terminated = signal.signal(signal.SIGTERM, signal.SIG_IGN) is signal.SIG_IGN
    sys.exit(TERMINATED if terminated and status == INTERRUPTED else status)

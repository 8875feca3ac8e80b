"""How a command ends: its exit status, and a mistake as one line."""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from ..base.errors import UserError


def run_command(main: Callable[[], int | None]) -> NoReturn:
    # The imports left a million objects behind. Unless they are set aside, the garbage collector
    # walks them again and again, for half a second in all. Later imports must stay collectable:
    # torch.optim loads triton, which reports every object of its own that outlives the process.
    gc.freeze()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = main()
        sys.stdout.flush()
    except BrokenPipeError:  # as in `predict.py ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        status = 130
    sys.exit(status)

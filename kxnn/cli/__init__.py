"""The `kxnn` command. Its arguments are defined in `kxnn_launcher`."""

import os
import sys
import warnings
from argparse import Namespace
from functools import cache

from kxnn.cli.fit import fit
from kxnn.cli.predict import predict


def run(arguments: Namespace) -> int:
    """Run a command, and return the exit status. Bad input gets one line and no traceback."""
    with warnings.catch_warnings():
        tell_once = cache(_tell)  # A file is read more than once.
        warnings.showwarning = lambda message, *_, **__: tell_once(f"warning: {message}")
        try:
            {"fit": fit, "predict": predict}[arguments.command](arguments)
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (ValueError, TypeError, OSError, FloatingPointError, ImportError) as error:
            _tell(f"error: {error}")
            return 1
        except KeyboardInterrupt:
            _tell("interrupted")
            return 130
    return 0


def _tell(message: str) -> None:
    print(f"kxnn: {message}", file=sys.stderr)

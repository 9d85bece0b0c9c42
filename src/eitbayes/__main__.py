"""The program: `eitbayes`, or `python -m eitbayes`."""

import os
import sys

from eitbayes.cli.console import INTERRUPTED
from eitbayes.cli.main import app
from eitbayes.cores import silence_libraries
from eitbayes.parallel import processes


def main() -> None:
    """Run one command."""
    silence_libraries()
    try:
        app(prog_name="eitbayes")
    except SystemExit as done:
        processes.stop()
        if done.code == INTERRUPTED:  # A task in another thread would be waited for.
            sys.stderr.flush()
            os._exit(INTERRUPTED)
        raise


if __name__ == "__main__":
    main()

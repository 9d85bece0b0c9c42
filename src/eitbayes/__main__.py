"""The program: `eitbayes`, or `python -m eitbayes`."""

from eitbayes.cli.main import app
from eitbayes.study import processes


def main() -> None:
    """Run one command."""
    try:
        app(prog_name="eitbayes")
    finally:
        processes.stop()


if __name__ == "__main__":
    main()

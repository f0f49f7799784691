"""The `amoro` command."""

import signal
import sys

from amoro import _native


def main() -> None:
    # The command stops its work on Ctrl-C itself, and Python would add a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["amoro", *sys.argv[1:]]))


if __name__ == "__main__":
    main()

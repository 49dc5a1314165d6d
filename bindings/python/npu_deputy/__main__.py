"""Hands over to the `deputy` program inside this package."""

import os
import signal
import sys

from ._library import PREFIX


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    program = str(PREFIX / "bin" / "deputy")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""Hands over to the `deputy` program inside this package."""

import os
import signal
import sys

from ._library import PREFIX


def main() -> None:
    for number in (
        signal.SIGPIPE,
        signal.SIGXFSZ,
    ):  # Python ignores them, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    program = str(PREFIX / "bin" / "deputy")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()

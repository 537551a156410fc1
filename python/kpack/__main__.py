"""The `kpack` command."""

import os
import signal
import sys

from ._abi import ROOT


def main() -> None:
    # Python ignores these, and the tool and the programs that it runs would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(ROOT / "bin/kpack", ["kpack", *sys.argv[1:]])


if __name__ == "__main__":
    main()

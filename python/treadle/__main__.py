"""Starts the `treadle` command, which takes this process's place unless there are tables."""

import os
import signal
import sys
from typing import NoReturn

from ._native import Error
from ._tables.words import need_tables


def main() -> NoReturn:
    os.environ.setdefault("TREADLE_PYTHON", sys.executable)
    command = os.path.join(os.path.dirname(__file__), "bin", "treadle")
    if need_tables(sys.argv[1:]):
        _run_with_tables(command)
    # Python ignores these two, and exec would pass that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])


def _run_with_tables(command: str) -> NoReturn:
    try:
        from ._tables.command import run
    except ModuleNotFoundError as error:
        sys.exit(f"treadle: error: CSV and Parquet need pyarrow and tqdm; install them ({error})")
    # As exceptions, these stop the command and remove the draft of an output.
    for number in signal.SIGHUP, signal.SIGTERM:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(run(command, sys.argv[1:]))
    except Error as error:
        sys.exit(f"treadle: error: {error}")
    except MemoryError:
        sys.exit("treadle: error: out of memory for a table; raise the job's memory limit")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()

"""Runs the embedded Redis, and stops it if the last program that used it has died.

This is a script: `keeper.py COMMAND...`, in Redis's folder. It imports nothing of the package, so
it starts in milliseconds. embedded.py explains the two lock files.
"""

import fcntl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_LOOK_SECONDS = 0.5


def keep(command: list[str]) -> None:
    server = subprocess.Popen(command)
    with Path("door.lock").open() as door, Path("users.lock").open() as users:
        while True:
            with suppress(subprocess.TimeoutExpired):
                sys.exit(server.wait(_LOOK_SECONDS))
            with suppress(BlockingIOError):
                fcntl.flock(door, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                server.terminate()
                sys.exit(server.wait())
            fcntl.flock(door, fcntl.LOCK_UN)


if __name__ == "__main__":
    keep(sys.argv[1:])

"""A parser process: a line of JSON in, a line of JSON out, until its parent closes the pipe."""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

from crawler.extract.documents import read


def main(seconds: float, memory_mb: int) -> None:
    # A parser that prints must not write into the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_mb << 20, memory_mb << 20))
    for line in sys.stdin:
        path, name, content_type = json.loads(line)
        # Unhandled, the alarm ends the process even inside native code.
        signal.setitimer(signal.ITIMER_REAL, seconds)
        with Path(path).open("rb") as file:
            text = read(file, name, content_type)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(json.dumps(text), file=answers, flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))

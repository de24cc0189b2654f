"""A parser process: a JSON line of jobs in, a line for each out, until the pipe is closed."""

import gc
import json
import os
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

from crawler.extract.documents import reading as documents
from crawler.extract.documents.ocr import Ocr
from crawler.extract.json_fields import pick_json, values_in
from crawler.extract.parsers import Caps, Job, Reading
from crawler.seeds.read_options import ReadOptions


def main(caps: Caps) -> None:
    # A parser that prints must not write into the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    gc.set_threshold(100_000)  # A document has many small parts, and hardly any are garbage.
    os.nice(5)  # The worker has leases to renew and servers waiting.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (caps.memory_mb << 20, caps.memory_mb << 20))
    for line in sys.stdin:
        for job in json.loads(line):
            # Unhandled, the alarm ends the process even inside native code.
            signal.setitimer(signal.ITIMER_REAL, caps.seconds)
            reading = _read(Job(*job), caps)
            signal.setitimer(signal.ITIMER_REAL, 0)
            print(json.dumps(reading), file=answers, flush=True)


def _read(job: Job, caps: Caps) -> Reading:
    options = ReadOptions(*job.options)
    with Path(job.path).open("rb") as file:
        if job.page_url:
            from crawler.extract.page.html import Page
            from crawler.extract.page.reading import PageReading, ParseOptions, read_page

            page = Page(job.page_url, file.read(), job.content_type, job.refresh)
            if job.parse_options:
                return PageReading.of(page, options, ParseOptions(*job.parse_options))._asdict()
            return read_page(page, options)
        ocr = Ocr(options.ocr, caps.ocr_seconds) if options.ocr else None
        reading = documents.read(file, job.name, job.content_type, options.markdown, ocr)
    if options.json_fields and (values := values_in(reading["content"] or "")):
        reading["fields"] = pick_json(values, options.json_fields)
    return reading


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # If its worker is killed, it ends in silence.
    main(Caps(*json.loads(sys.argv[1])))

"""Records as JSON Lines."""

import json
from typing import TextIO

from crawler.export.columns import Records
from crawler.export.registry import Export


def export(job: Export) -> int:
    is_whole = not (job.chosen_columns or job.by_rows)
    records = job.records() if is_whole else map(job.columns().of, job.records())
    with job.open_text() as out:
        return write_jsonl(records, out)


def write_jsonl(records: Records, out: TextIO) -> int:
    count = 0
    for record in records:
        count += 1
        line = json.dumps(record, ensure_ascii=False)
        # Legal in JSON, but many readers would end a line there.
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator, f"\\u{ord(separator):04x}")
        out.write(line + "\n")
    return count

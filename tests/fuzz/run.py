"""Fuzzes one of targets.py with atheris. Further arguments are libFuzzer's."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["crawler"]):
    from tests.fuzz import targets

if __name__ == "__main__":
    target = getattr(targets, sys.argv[1])
    with tempfile.TemporaryDirectory() as corpus:
        for number, sample in enumerate(targets.SAMPLES[target]):
            Path(corpus, str(number)).write_bytes(sample)
        limits = "-timeout=5", "-rss_limit_mb=700", "-max_len=8192"
        atheris.Setup([sys.argv[0], corpus, *limits, *sys.argv[2:]], target)
        atheris.Fuzz()

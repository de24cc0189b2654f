import compileall
import subprocess
from functools import cache

import pytest

from tests.support.processes import ROOT, program

RELEASES = "1562d65", "6fd727b", "5b4fe15"


@pytest.fixture(scope="session")
def code_of(tmp_path_factory):
    """Gives the folder that holds a release, for PYTHONPATH."""

    @cache
    def unpacked(commit):
        folder, command = tmp_path_factory.mktemp(commit), ["archive", commit, "crawler"]
        archive = subprocess.run([program("git"), *command], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip("this copy lacks the release in its history")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        compileall.compile_dir(folder / "crawler", quiet=1)
        return folder

    return unpacked

import pytest

# These have assertions, and are no test files.
pytest.register_assert_rewrite("tests.truth.trial", "tests.support.crawls")

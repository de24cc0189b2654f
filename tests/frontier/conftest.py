import pytest

from tests.support.frontier import Scripts


@pytest.fixture
def frontier(redis_server, stack):
    return lambda **settings: stack.enter_context(Scripts(redis_server.url, **settings))

import pytest

from tests.support.frontier import Frontier


@pytest.fixture
def frontier(redis_server, stack):
    return lambda **settings: stack.enter_context(Frontier(redis_server.url, **settings))

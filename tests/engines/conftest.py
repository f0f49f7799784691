import pytest

from harness.jvm import spark as start_spark
from harness.jvm import trino_server
from harness.lake import Lake, postgres


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


@pytest.fixture(scope="session")
def shared_lake(tmp_path_factory):
    with postgres() as port:
        yield Lake(tmp_path_factory.mktemp("lake"), port)


@pytest.fixture(scope="session")
def spark(shared_lake):
    with start_spark(shared_lake) as engine:
        yield engine.sql


@pytest.fixture(scope="session")
def trino(shared_lake):
    with trino_server(shared_lake) as engine:
        yield engine.sql

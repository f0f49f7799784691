import pytest

from harness import jvm, servers
from harness.hudi.java import java_hudi
from harness.lake import Lake, postgres
from harness.paimon.java import java_paimon


@pytest.fixture(scope="session")
def shared_lake(tmp_path_factory):
    with postgres() as port:
        yield Lake(tmp_path_factory.mktemp("lake"), port)


@pytest.fixture(scope="session")
def spark(shared_lake):
    with jvm.spark(shared_lake) as engine:
        yield engine.sql


@pytest.fixture(scope="module")
def trino(shared_lake):
    with jvm.trino_server(shared_lake) as engine:
        yield engine.sql


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as url:
        yield url


@pytest.fixture(scope="session")
def rest(tmp_path_factory, s3):
    with (
        postgres() as port,
        jvm.rest_server(Lake(tmp_path_factory.mktemp("rest"), port), s3) as url,
    ):
        yield url


@pytest.fixture(scope="session")
def paimon_peer(tmp_path_factory):
    with java_paimon(tmp_path_factory.mktemp("paimon")) as java:
        yield java


@pytest.fixture(scope="session")
def hudi_peer(tmp_path_factory):
    with java_hudi(tmp_path_factory.mktemp("hudi")) as java:
        yield java

"""Runs the examples for Spark 4.1 on a standalone cluster."""

import sample
from accounts import Account, blocks_of

from harness.cluster import HOME, cluster


def test_the_page_s_examples_run_in_order(reader, tmp_path):
    def data_files():
        return reader.amoro("inspect", "prod.db.orders")["data_files"]

    distribute, submit, service, group, source = blocks_of(Account.CLUSTER)
    with cluster(tmp_path) as running:
        reader.places |= {"spark://master:7077": running.url, "/opt/spark": str(HOME)}
        with running.session() as spark:
            reader.names["spark"] = spark
            reader.follow([distribute])
        assert data_files() == 1

        reader.amoro("rollback", "prod.db.orders", "--snapshot=v1")
        reader.follow([submit])
        assert data_files() == 1

        reader.follow([service, group])
        assert running.url in str(reader.get("groups"))
        reader.stop_serving()

        with running.session() as spark:
            reader.names["spark"] = spark
            reader.follow([source])
            (stream,) = spark.streams.active
            stream.processAllAvailable()
            stream.stop()
            assert reader.names["orders"].count() == sample.ROWS
        assert len(reader.amoro("scan", "prod.db.orders")) == sample.ROWS + 1

"""Kafka and a stand-in for Pulsar, with their own clients to watch and litter a topic."""

import json
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import confluent_kafka
import pulsar
from confluent_kafka.admin import AdminClient

from harness import TOOLS, free_port
from harness.hudi.java import PRESTO
from harness.servers import serving


@dataclass
class Broker:
    kind: str
    address: str
    # The messages in each partition of a topic.
    read: Callable[[str], list[list[bytes]]]
    send: Callable[[str, bytes], None]

    def properties(self, topic: str) -> list[str]:
        """As arguments of `amoro create`."""
        log = {"enabled": "true", "type": self.kind, "address": self.address, "topic": topic}
        return [f"--property=log-store.{key}={value}" for key, value in log.items()]


def kafka_messages(address: str, topic: str) -> list[list[bytes]]:
    settings = {"bootstrap.servers": address, "group.id": "test", "enable.auto.commit": False}
    consumer, partitions = confluent_kafka.Consumer(settings), []
    for number in sorted(consumer.list_topics(topic).topics[topic].partitions):
        place = confluent_kafka.TopicPartition(topic, number, 0)
        consumer.assign([place])
        count = consumer.get_watermark_offsets(place)[1]
        partitions.append([one.value() or b"" for one in consumer.consume(count, 30)])
    consumer.close()
    return partitions


@contextmanager
def kafka(folder: Path) -> Iterator[Broker]:
    """Kafka 2.3.1, from the jars in Presto. Only their own Java 8 reaches ZooKeeper."""
    jars = [f"{PRESTO}/plugin/kafka/*", *PRESTO.glob("plugin/delta/scala-library-*.jar")]
    jars += PRESTO.glob("lib/jackson-annotations*")
    java = [TOOLS / "presto" / "bin" / "java", "-Xmx1g", "-cp", ":".join(map(str, jars))]
    keeper, port = free_port(), free_port()
    address = f"127.0.0.1:{port}"
    folder.mkdir(exist_ok=True)
    (folder / "keeper.cfg").write_text(
        f"dataDir=data\nclientPort={keeper}\nclientPortAddress=127.0.0.1\n"
    )
    (folder / "kafka.cfg").write_text(
        f"listeners=PLAINTEXT://{address}\nzookeeper.connect=127.0.0.1:{keeper}\nlog.dirs=data\n"
        "offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\n"
    )
    zookeeper = [
        "-Dzookeeper.jmx.log4j.disable=true",
        "org.apache.zookeeper.server.ZooKeeperServerMain",
    ]

    def send(topic: str, message: bytes) -> None:
        producer = confluent_kafka.Producer({"bootstrap.servers": address})
        producer.produce(topic, message)
        producer.flush(30)

    with (
        serving([*java, *zookeeper, folder / "keeper.cfg"], keeper, folder / "keeper"),
        serving([*java, "kafka.Kafka", folder / "kafka.cfg"], port, folder / "kafka"),
    ):
        # It listens before it has elected itself.
        admin = AdminClient({"bootstrap.servers": address})
        while admin.list_topics(timeout=60).controller_id < 0:
            time.sleep(0.1)
        del admin
        yield Broker("kafka", address, lambda topic: kafka_messages(address, topic), send)


@contextmanager
def pulsar_lite(folder: Path) -> Iterator[Broker]:
    """A third party's rewrite of the broker. Its client is Apache Pulsar's."""
    port = free_port()
    folder.mkdir(exist_ok=True)
    (folder / "broker.toml").write_text("[metrics]\nenabled = false\n")
    server = Path(str(files("pulsar_lite"))) / "bin" / "pulsar-lite"
    command = [server, "--config", "broker.toml", "--addr", f"127.0.0.1:{port}", "--db-path", "db"]
    with serving(command, port, folder):
        address = f"pulsar://127.0.0.1:{port}"
        client = pulsar.Client(address, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))

        def read(topic: str) -> list[list[bytes]]:
            reader = client.create_reader(topic, pulsar.MessageId.earliest)
            # By id, since delivery is at least once.
            messages: dict[str, bytes] = {}
            try:
                while True:
                    message = reader.read_next(2000)
                    messages.setdefault(str(message.message_id()), message.data())
            except pulsar.Timeout:
                return [[*messages.values()]]

        try:
            yield Broker("pulsar", address, read, lambda t, m: client.create_producer(t).send(m))
        finally:
            client.close()


def decode(messages: list[bytes]) -> Iterator[tuple[int, dict[str, object]]]:
    """The actions and rows in a partition. A killed writer's may arrive after its epoch's flip."""
    closed = 0
    for message in (one for one in messages if one.startswith(b"net\x01")):
        epoch, is_flip, action = struct.unpack(">q?B", message[8:18])
        if is_flip:
            closed = max(closed, epoch)
        elif epoch > closed:
            yield action, json.loads(message[18:])

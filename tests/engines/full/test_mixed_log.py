"""The LogStore on Kafka, and on a stand-in for Pulsar."""

import json
import random
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pytest

from harness import brokers
from harness.mixed import MixedClient, in_order, node_of

SERVERS = {"kafka": brokers.kafka, "pulsar": brokers.pulsar_lite}
KINDS = ["insert", "update-before", "update-after", "delete"]


@pytest.fixture(scope="module", params=SERVERS)
def broker(request, tmp_path_factory):
    with SERVERS[request.param](tmp_path_factory.mktemp(request.param)) as running:
        yield running


@pytest.fixture
def client(tmp_path):
    return MixedClient(tmp_path, {"type": "filesystem", "warehouse": str(tmp_path)})


def rows(ids, value):
    return pa.table({"id": pa.array(ids, pa.int64()), "value": pa.array([value] * len(ids), "str")})


def create(client, broker, topic, *options):
    like, table = client.put(rows([], "")), client.folder / "t"
    properties = broker.properties(topic)
    client.amoro("create", table, "--format=mixed-iceberg", "--like", like, *properties, *options)
    return table


def replayed(changes, is_keyed):
    """`changes` are pairs of a kind and a row."""
    held = {}
    for kind, row in changes:
        key, adds = row["id"] if is_keyed else json.dumps(row), kind in ("insert", "update-after")
        before = [] if is_keyed else held.get(key, [])
        held[key] = [*before, row] if adds else before[:-1]
    return in_order([row for some in held.values() for row in some])


@contextmanager
def following(client, table):
    """Yields a function that waits for a line with some words, and gives all lines so far."""
    path = client.folder / f"{time.monotonic_ns()}.jsonl"
    with path.open("w") as output:
        reader = subprocess.Popen([*client.command, "changes", table, "--follow"], stdout=output)

    def until(words):
        deadline = time.monotonic() + 60
        while True:
            lines = path.read_text().split("\n")[:-1]
            if any(words in line for line in lines) and "_position" in lines[-1]:
                return lines
            assert reader.poll() is None and time.monotonic() < deadline, lines[-3:]
            time.sleep(0.002)

    try:
        until("_position")
        yield until
    finally:
        reader.send_signal(signal.SIGINT)
        reader.wait(10)


def changes_in(lines):
    return [(row.pop("_change"), row) for row in map(json.loads, lines) if "_change" in row]


@pytest.mark.parametrize("is_keyed", [True, False])
def test_a_writer_is_killed_at_random_and_all_readers_agree(client, broker, is_keyed):
    topic, dice = f"killed-{is_keyed}", random.Random(1)
    table = create(client, broker, topic, *(["--key=id"] if is_keyed else []))
    mode = ["--upsert"] if is_keyed else []

    def write(number, attempt):
        batch = rows(dice.sample(range(200), 40), f"{number}.{attempt}")
        command = ["write", table, client.put(batch), f"--checkpoint=w:{number}", *mode]
        return subprocess.Popen([*client.command, *command], stdout=subprocess.DEVNULL)

    assert write(1, 0).wait() == 0
    start = time.monotonic()
    assert write(2, 0).wait() == 0
    usual = time.monotonic() - start
    with ExitStack() as stack:
        readers = [stack.enter_context(following(client, table))]
        for number in range(3, 13):
            for attempt in range(3):
                writer = write(number, attempt)
                # The first dies as soon as a reader has its rows, and the others at any time.
                time.sleep(dice.uniform(0.1, 1.2) * usual) if attempt else readers[0](
                    f'"{number}.0"'
                )
                writer.kill()
                writer.wait()
            if number % 4 == 0:
                readers.append(stack.enter_context(following(client, table)))
                client.amoro("optimize", table)
            assert write(number, 3).wait() == 0
        broker.send(topic, b"someone else's")
        # One row for each partition, so that a reader which has them all is at the end.
        ends = [-1, -2, -3, -4]
        for id in ends:
            client.write(table, rows([id], f"end{id}"), *mode)
        stored = client.rows(table)
        for until in readers:
            lines = [until(f"end{id}") for id in ends][-1]
            assert replayed(changes_in(lines), is_keyed) == stored
        assert "1 messages on the topic are not this table's" in "".join(readers[0]("not this"))

    partitions = [[*brokers.decode(messages)] for messages in broker.read(topic)]
    raw = [(KINDS[action], row) for messages in partitions for action, row in messages]
    assert any(kind == "delete" for kind, _ in raw), "no kill fell between a send and its commit"
    assert replayed(raw, is_keyed) == stored
    if is_keyed and len(partitions) > 1:
        for number, messages in enumerate(partitions):
            assert {node_of(row["id"], 4) - 4 for _, row in messages} == {number}
    assert len({row["value"].split(".")[0] for row in stored}) == 12 + len(ends)


@pytest.mark.parametrize("kind", SERVERS)
def test_a_broker_that_goes_away_fails_the_write_and_loses_no_row(client, tmp_path, kind):
    with SERVERS[kind](tmp_path / kind) as broker:
        table = create(client, broker, "gone", "--key=id")
        client.write(table, rows([1], "kept"))
    client.amoro("write", table, client.put(rows([1], "refused")), succeeds=False)
    assert f"the broker at {broker.address}" in client.printed
    assert client.rows(table) == [{"id": 1, "value": "kept"}]
    client.amoro("optimize", table)

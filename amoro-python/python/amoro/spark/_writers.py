"""Executors stage their rows as Arrow files, and the driver writes those in one commit."""

import itertools
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import (
    DataSourceArrowWriter,
    DataSourceStreamArrowWriter,
    WriterCommitMessage,
)

from amoro.errors import InvalidInputError
from amoro.spark._options import Options

FILE_BYTES = 64 << 20
SUFFIX = ".amoro-staged"
#: No commit is still waiting for a file this old, so a lost task or driver left it.
STALE_MS = 7 * 86_400_000
MODES = ("append", "upsert", "delete", "changes")


@dataclass
class Staged(WriterCommitMessage):  # type: ignore[misc]
    files: list[str]
    #: The streaming query's id, which stays as long as its checkpoint folder does.
    query: str | None


class Staging:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.mode: Any = options.given.get("mode", "append").lower()
        if self.mode not in MODES:
            raise InvalidInputError(f"`mode` is one of {', '.join(MODES)}")
        folder = options.given.get("staging") or f"{options.table().inspect().location}/.staging"
        self.folder = folder.rstrip("/")

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Staged:
        storage, files = self.options.sdk()._native, []
        batches = (batch for batch in iterator if batch.num_rows)
        for first in batches:
            buffer = pa.BufferOutputStream()
            with pa.ipc.new_stream(
                buffer, first.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
            ) as writer:
                for batch in itertools.chain([first], batches):
                    writer.write_batch(batch)
                    if buffer.tell() > FILE_BYTES:
                        break
            files.append(f"{self.folder}/{uuid.uuid4()}{SUFFIX}")
            storage.write_file(files[-1], buffer.getvalue().to_pybytes())
        task = TaskContext.get()
        return Staged(files, task.getLocalProperty("sql.streaming.queryId") if task else None)

    def land(self, messages: Sequence[Staged | None], checkpoint: tuple[str, int] | None) -> None:
        """Spark gives one message for each partition, that of the attempt that it chose."""
        storage = self.options.sdk()._native
        files = [file for message in messages if message for file in message.files]
        readers = (pa.ipc.open_stream(storage.read_file(file)) for file in files)
        if (first := next(readers, None)) is not None:
            batches = itertools.chain(first, itertools.chain.from_iterable(readers))
            rows = pa.RecordBatchReader.from_batches(first.schema, batches)
            self.options.table().write(rows, self.mode, checkpoint=checkpoint)
        self.discard(messages)

    def discard(self, messages: Sequence[Staged | None]) -> None:
        storage = self.options.sdk()._native
        own = [file for message in messages if message for file in message.files]
        listed = storage.list_files(self.folder)
        storage.discard_files(
            own + [path for path, age in listed if age > STALE_MS and path.endswith(SUFFIX)]
        )


class BatchWriter(Staging, DataSourceArrowWriter):  # type: ignore[misc]
    def commit(self, messages: list[Staged | None]) -> None:
        self.land(messages, None)

    def abort(self, messages: list[Staged | None]) -> None:
        self.discard(messages)


class StreamWriter(Staging, DataSourceStreamArrowWriter):  # type: ignore[misc]
    def commit(self, messages: list[Staged | None], batchId: int) -> None:
        for query in {message.query for message in messages if message}:
            if query is None:
                raise InvalidInputError("Spark gave the query no id, so a repeat could not be told")
            self.land(messages, (f"spark-{query}", batchId + 1))

    def abort(self, messages: list[Staged | None], batchId: int) -> None:
        self.discard(messages)

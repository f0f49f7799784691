"""Compaction on MinIO, with and without a network's delay, and the requests that it takes."""

import asyncio
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from benches.iceberg import Source
from benches.measure import Result, Results, best_of_runs, run_process
from benches.tables import checksum
from harness import servers
from harness.lake import Lake

DELAY_SECONDS = 0.030
TABLE = "s3://lake/table"


@contextmanager
def relay(url: str, delay: float, requests: Counter[str]) -> Iterator[str]:
    """Delays and counts each request. It parses nothing, since it shares the cores."""

    async def serve(client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        server, to_server = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
        is_answered = True

        async def pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            nonlocal is_answered
            with suppress(ConnectionError):
                while data := await source.read(1 << 20):
                    is_new, is_answered = is_answered and source is client, source is server
                    if is_new:
                        requests[data[:8].split()[0].decode()] += 1
                        await asyncio.sleep(delay)
                    sink.write(data)
                    await sink.drain()
            sink.close()

        await asyncio.gather(pump(client, to_server), pump(server, to_client))

    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024))
    Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(listener.close)


def compare(lake: Lake, source: Source, memory: int) -> Results:
    with tempfile.TemporaryDirectory(dir=lake.folder) as work, servers.minio(Path(work)) as url:
        servers.upload(url, source.folder, TABLE)
        before, s3, rows = servers.keys(url, TABLE), servers.aws("s3", url), f"{work}/rows.parquet"

        def amoro(endpoint: str, *arguments: str) -> tuple[Result, str]:
            command = ["env", f"AWS_ENDPOINT_URL={endpoint}", *lake.command]
            return run_process([*command, *arguments, TABLE, "--relocate", f"--memory={memory}"])

        def measure(delay: float) -> Result | str:
            def run(is_first: bool) -> Result:
                requests: Counter[str] = Counter()
                with relay(url, delay, requests) as endpoint:
                    result, output = amoro(endpoint, "optimize")
                report = json.loads(output)
                result.output_files = report["files_added"]
                result.output_bytes = report["bytes_written"]
                result.note = ", ".join(f"{n} {method}" for method, n in requests.most_common())
                if is_first:
                    amoro(url, "scan", "--output", rows)
                    if checksum(f"read_parquet('{rows}')") != source.checksum:
                        raise RuntimeError("WRONG ROWS")
                for key in servers.keys(url, TABLE) - before:
                    s3.delete_object(Bucket="lake", Key=key.removeprefix("s3://lake/"))
                return result

            return best_of_runs("amoro", run)

        delayed = f"amoro, each request {DELAY_SECONDS * 1000:.0f} ms later"
        return {"amoro": measure(0), delayed: measure(DELAY_SECONDS)}

"""pypaimon, answering as PaimonPeer.java does. It runs in a venv of its own."""

import json
import sys
import traceback
from typing import Any

import pyarrow.parquet as pq
from pypaimon import CatalogFactory, Schema


def answer(request: dict[str, Any]) -> Any:
    catalog, name = CatalogFactory.create(request["catalog"]), f"db.{request['table']}"
    action, options = request["action"], request.get("options", {})
    if action == "tables":
        return catalog.list_tables("db")
    if action == "create":
        like, key = pq.read_schema(request["like"]), request.get("key")
        catalog.create_database("db", True)
        schema = Schema.from_pyarrow_schema(like, request.get("partition"), key, options)
        return catalog.create_table(name, schema, False)
    table = catalog.get_table(name)
    table = table.copy(options) if options else table
    if action == "write":
        batch = table.new_batch_write_builder()
        write = batch.new_write()
        write.write_arrow(pq.read_table(request["file"]))
        batch.new_commit().commit(write.prepare_commit())
        return write.close()
    builder = table.new_read_builder()
    if "columns" in request:
        builder = builder.with_projection(request["columns"])
    if "between" in request:
        builder = builder.with_filter(builder.new_predicate_builder().between(*request["between"]))
    rows = builder.new_read().to_arrow(builder.new_scan().plan().splits())
    return [list(row.values()) for row in rows.to_pylist()]


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            reply = json.dumps({"result": answer(json.loads(line))})
        except Exception:
            reply = json.dumps({"error": traceback.format_exc()})
        print(reply, file=answers, flush=True)

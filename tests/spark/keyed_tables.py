import pyarrow as pa

import amoro

FORMATS = ["iceberg", "paimon", "hudi", "mixed-iceberg"]


def rows(ids, tick):
    return pa.table({"id": ids, "part": [id % 6 for id in ids], "tick": [tick] * len(ids)})


def fragmented(folder, format):
    table = amoro.Amoro().create(
        folder, rows([0], 0), format=format, key=["id", "part"], partition_by="part"
    )
    for tick in range(3):
        table.write(rows(list(range(200 * tick, 200 * tick + 600)), tick), "upsert")
    table.write(rows(list(range(0, 1000, 7)), 0), "delete")
    return table


def contents(table):
    return pa.table(table.scan()).sort_by("id").to_pylist()

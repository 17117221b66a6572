"""Writes tables with pyiceberg, and prints each one's metadata file. `args` are a catalog's URI and its warehouse."""

import datetime as dt
import decimal
import json
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, StringType

uri, warehouse = args
catalog = load_catalog("test", uri=uri, warehouse=warehouse)
catalog.create_namespace("theirs")
tables = {}


def create(name, rows, **options):
    tables[name] = catalog.create_table(f"theirs.{name}", rows.schema, **options)
    return tables[name]


types = pa.table(
    {
        "id": pa.array([1, 2], pa.int32()),
        "big": [9007199254740993, None],
        "price": pa.array([decimal.Decimal("-12.50"), None], pa.decimal128(20, 2)),
        "day": [dt.date(1969, 12, 31), None],
        "at": pa.array([dt.datetime(2024, 2, 29, 13, 0, 0, 1), None], pa.timestamp("us", "UTC")),
        "clock": [dt.time(1, 2, 3, 4), None],
        "token": pa.array([uuid.UUID(int=255).bytes, None], pa.uuid()),
        "tags": [["a", None], None],
        "place": [{"city": "Zürich", "zip": 8001}, None],
        "counts": pa.array([[("x", 1)], None], pa.map_(pa.string(), pa.int32())),
    }
)
create("types", types).append(types)

# Names are swapped and reused, so that only field ids find the right columns.
old = pa.table({"id": pa.array([1, 2, 3], pa.int32()), "a": ["a1", "a2", "a3"], "b": ["b1", "b2", "b3"], "c": ["c"] * 3})
changed = create("changed", old)
changed.append(old)
changed.update_schema().rename_column("a", "swap").delete_column("c").update_column("id", LongType()).commit()
changed.update_schema().rename_column("b", "a").add_column("c", StringType()).commit()
changed.update_schema().rename_column("swap", "b").commit()
changed.update_spec().add_field("c", IdentityTransform()).commit()
changed.append(pa.table({"id": [5000000000], "b": ["new b"], "a": ["new a"], "c": ["x/y z"]}))
changed.delete("id = 2")

ids = pa.table({"id": [1, 2]})
create("format1", ids, properties={"format-version": "1"}).append(ids)
create("empty", ids)
# This file has no field ids, so the table's name mapping finds its columns.
adopted = create("adopted", ids)
pq.write_table(ids, f"{warehouse.removeprefix('file://')}/plain.parquet")
adopted.add_files([f"{warehouse}/plain.parquet"])
adopted.update_schema().rename_column("id", "renamed").commit()

print(json.dumps({name: table.refresh().metadata_location for name, table in tables.items()}))

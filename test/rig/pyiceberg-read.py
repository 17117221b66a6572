"""Answers each line of JSON on its input with one line of JSON: a table as pyiceberg reads it, or an error."""

import contextlib
import io
import json
import pathlib
import runpy
import sys
import traceback

from pyiceberg.catalog import load_catalog
from pyiceberg.conversions import from_bytes
from pyiceberg.table import StaticTable

texts = runpy.run_path(str(pathlib.Path(__file__).with_name("pyarrow-read.py")))["texts"]


def text(value):
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)


def describe_file(task, schema):
    def by_name(metrics, show=lambda field_id, value: value):
        names = {field_id: schema.find_column_name(field_id) for field_id in metrics or {}}
        return {name: show(field_id, metrics[field_id]) for field_id, name in names.items() if name}

    def bound(field_id, value):
        return text(from_bytes(schema.find_type(field_id), value))

    file = task.file
    return {
        "path": file.file_path,
        "rowCount": file.record_count,
        "sizeBytes": file.file_size_in_bytes,
        "partition": [text(file.partition[at]) for at in range(len(file.partition))],
        "lowerBounds": by_name(file.lower_bounds, bound),
        "upperBounds": by_name(file.upper_bounds, bound),
        "nullCounts": by_name(file.null_value_counts),
        "deleteFiles": sorted(deletes.file_path for deletes in task.delete_files),
    }


def describe_snapshot(snapshot):
    summary = {"operation": snapshot.summary.operation.value, **snapshot.summary.additional_properties}
    return {"id": str(snapshot.snapshot_id), "sequenceNumber": snapshot.sequence_number, "summary": summary}


def read(location, properties, filter=None, snapshotId=None, catalog=None):
    if catalog:
        table = load_catalog("test", **{**properties, **catalog}).load_table(location)
    else:
        table = StaticTable.from_metadata(location, properties)
    scan = table.scan(snapshot_id=snapshotId and int(snapshotId), **({"row_filter": filter} if filter else {}))
    schema = scan.projection()
    arrow = scan.to_arrow()
    arrow.validate(full=True)
    return {
        "schema": [{"id": field.field_id, "name": field.name, "type": str(field.field_type)} for field in schema.fields],
        "partitionBy": [f"{field.transform}({schema.find_column_name(field.source_id)})" for field in table.spec().fields],
        "properties": table.properties,
        "snapshots": [describe_snapshot(snapshot) for snapshot in table.snapshots()],
        "files": [describe_file(task, schema) for task in scan.plan_files()],
        "rows": [
            dict(zip(arrow.column_names, row))
            for batch in arrow.to_batches()
            for row in zip(*map(texts, batch.columns))
        ],
    }


def run(script, properties, args):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(script, {"properties": properties, "args": args})
    return printed.getvalue()


for line in sys.stdin:
    request = json.loads(line)
    try:
        answer = {"result": (run if "script" in request else read)(**request)}
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), flush=True)

"""Reads and fully validates Parquet files, then prints their schema and rows as JSON, with values as exact text.

Usage: pyarrow-read.py FILE...
"""

import json
import math
import sys

import pyarrow as pa
import pyarrow.parquet as pq


def float_text(value):
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return repr(value)


def texts(array):
    kind = array.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return [texts(item.values) if item.is_valid else None for item in array]
    if pa.types.is_timestamp(kind):
        array = array.cast(pa.timestamp(kind.unit))

    # Arrow formats dates and times itself, since Python's own stop at the years 1 and 9999.
    if pa.types.is_temporal(kind) or pa.types.is_boolean(kind):
        return array.cast(pa.string()).to_pylist()

    if pa.types.is_floating(kind):
        text = float_text
    elif pa.types.is_decimal(kind):
        text = "{:f}".format
    else:
        text = lambda value: value.hex() if isinstance(value, bytes) else str(value)
    return [None if value is None else text(value) for value in array.to_pylist()]


def read(paths):
    schema, rows = None, []
    for path in paths:
        table = pq.ParquetFile(path, page_checksum_verification=True).read()
        table.validate(full=True)
        fields = [{"name": f.name, "type": str(f.type), "nullable": f.nullable} for f in table.schema]
        if schema is not None and fields != schema:
            sys.exit(f"{path} has a different schema from {paths[0]}: {fields} against {schema}")
        schema = fields
        for batch in table.to_batches():
            rows += (dict(zip(table.column_names, row)) for row in zip(*map(texts, batch.columns)))
    return {"schema": schema or [], "rows": rows}


if __name__ == "__main__":
    print(json.dumps(read(sys.argv[1:])))

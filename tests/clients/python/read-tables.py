"""Reads the table silt.orders with DuckDB and with PyIceberg, and prints the rows that each of them finds as JSON.

Standard input is a JSON object. "sql" lists scripts, each of which attaches the catalog as lake. "python" is a program
that leaves the catalog in its variable catalog. Each reader must find the same rows through two filters on the
timestamp, which let it skip files, and must find the catalog's other tables empty.
"""

import contextlib
import importlib.resources
import json
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import duckdb

Row = dict[str, Any]


def describe(row: Row) -> str:
    kafka, raw = row["kafka"], (row.get("undecodable") or row).get("value")
    value = raw.decode() if raw else f"{row['amount']} {row['tip']}"
    return f"{kafka['partition']} {kafka['offset']} {kafka['timestamp']:%Y-%m-%d} {kafka['key'].decode()} {value}"


def read(tables: list[str], select: Callable[[str, str], list[Row]]) -> list[str]:
    if any(select(table, "true") for table in tables if table != "orders"):
        sys.exit("a table that should be empty has rows")
    rows = select("orders", "true")
    pivot = sorted(row["kafka"]["timestamp"] for row in rows)[len(rows) * 4 // 5].isoformat()
    parts = select("orders", f"kafka.timestamp < '{pivot}'") + select("orders", f"kafka.timestamp >= '{pivot}'")
    if sorted(map(describe, parts)) != sorted(map(describe, rows)):
        sys.exit(f"filters at {pivot} find {len(parts)} rows of {len(rows)}")
    return [describe(row) for row in rows]


def with_duckdb(script: str) -> list[str]:
    with tempfile.TemporaryDirectory() as home:
        # The extensions come from their packages, so DuckDB downloads nothing.
        db = duckdb.connect(config={"autoinstall_known_extensions": False, "extension_directory": home})
        for name in ("avro", "httpfs", "iceberg"):
            package = importlib.resources.files(f"duckdb_extension_{name}")
            db.install_extension(str(package / "extensions" / f"v{duckdb.__version__}" / f"{name}.duckdb_extension"))
        db.execute("SET TimeZone = 'UTC'")
        if not db.execute(script).fetchall():
            sys.exit(f"this finds nothing: {script}")
        return read(
            [name for (name,) in db.execute("SHOW TABLES FROM lake.silt").fetchall()],
            lambda table, where: db.execute(f'FROM lake.silt."{table}" WHERE {where}').to_arrow_table().to_pylist(),
        )


def with_pyiceberg(program: str) -> list[str]:
    variables: dict[str, Any] = {}
    with contextlib.redirect_stdout(sys.stderr):
        exec(program, variables)
    catalog = variables["catalog"]
    if ("silt", "orders") not in catalog.list_tables("silt") or catalog.table_exists("silt.missing"):
        sys.exit("the catalog lists the wrong tables")
    return read(
        [name for _, name in catalog.list_tables("silt")],
        lambda table, where: catalog.load_table(("silt", table)).scan(where).to_arrow().to_pylist(),
    )


def main() -> None:
    job = json.load(sys.stdin)
    json.dump([*map(with_duckdb, job["sql"]), with_pyiceberg(job["python"])], sys.stdout)


if __name__ == "__main__":
    main()

"""Reads the table silt.orders with DuckDB and with PyIceberg, and prints the rows that each of them finds as JSON.

Standard input is a JSON object. "sql" lists scripts, each of which attaches the catalog as lake. "python" is a program
that leaves the catalog in its variable catalog.
"""

import contextlib
import importlib.resources
import json
import sys
import tempfile
from typing import Any

import duckdb


def describe(row: dict[str, Any]) -> str:
    kafka, undecodable = row["kafka"], row["undecodable"]
    value = undecodable["value"].decode() if undecodable else f"{row['amount']} {row['tip']}"
    return f"{kafka['partition']} {kafka['offset']} {kafka['timestamp']:%Y-%m-%d} {kafka['key'].decode()} {value}"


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
        return [describe(row) for row in db.execute("FROM lake.silt.orders").to_arrow_table().to_pylist()]


def with_pyiceberg(program: str) -> list[str]:
    variables: dict[str, Any] = {}
    with contextlib.redirect_stdout(sys.stderr):
        exec(program, variables)
    catalog = variables["catalog"]
    if ("silt", "orders") not in catalog.list_tables("silt") or catalog.table_exists("silt.missing"):
        sys.exit("the catalog lists the wrong tables")
    return [describe(row) for row in catalog.load_table("silt.orders").scan().to_arrow().to_pylist()]


def main() -> None:
    job = json.load(sys.stdin)
    json.dump([*map(with_duckdb, job["sql"]), with_pyiceberg(job["python"])], sys.stdout)


if __name__ == "__main__":
    main()

"""DuckDB, set up to stay within bounded memory and off the network."""

from pathlib import Path
from typing import Any

BATCH_ROWS = 1_000_000
MEMORY = "1GB"  # past this it spills to the scratch folder


def connect(scratch: Path) -> Any:
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "temp_directory": str(scratch / "spilled"),
            "memory_limit": MEMORY,
        }
    )
    # Each thread needs memory of its own, and the cache of contents would grow with the file.
    (threads,) = connection.execute("SELECT current_setting('threads')").fetchall()[0]
    connection.execute(
        f"SET threads = {min(threads, 8)}; SET enable_progress_bar = false; "
        "SET enable_external_file_cache = false"
    )
    return connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

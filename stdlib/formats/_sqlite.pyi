def build(statements: str, insert: str, rows: list[tuple[int | float | str, ...]]) -> bytes:
    """The file of a new database: the statements are run, and then `insert` once for each row."""

def integers(database: bytes, query: str) -> bytes:
    """The query's rows, end to end, as int64."""

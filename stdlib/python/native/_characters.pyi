version: str

def properties(code: int) -> tuple[str, int, int, int, int, int]:
    """Category, combining class, number of the bidirectional class, mirroring, columns, and decimal value or -1."""

def normalize(text: str, composes: bool, is_loose: bool) -> str: ...

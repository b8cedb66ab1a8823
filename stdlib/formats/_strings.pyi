def strings_at(text: str, bounds: bytes, places: list[int]) -> list[str]:
    """`bounds` holds int64 offsets into the text's UTF-8. The string at place i lies between offsets i and i + 1."""

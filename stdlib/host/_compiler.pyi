"""What can be told about a source without running it."""

def built_in_modules() -> list[str]: ...
def is_stub(function: object) -> bool: ...
def listing(source: bytes, name: str) -> str: ...
def survey(
    source: bytes, name: str
) -> tuple[
    list[tuple[int, int, str, str | None, str | None, bool, bool]],
    list[tuple[int, str, bool, list[str], list[tuple[str, str]] | None, bool]],
]:
    """Each import, and each use of a variable. A variable that is not global has `@` and a number after its name.

    An import is: line, leading dots, module, member or "*" or None, variable, whether it has `as`, whether in a `try`.
    A use is: line, variable, whether that is assigned, attributes from last to first, arguments, whether in a `try`.
    An argument is its keyword, its stars or "", and its text. A use that is no call has None.
    """

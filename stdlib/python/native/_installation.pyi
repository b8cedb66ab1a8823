def program() -> str:
    """The name of the user's Python. It is empty if there is to be none."""

def ask() -> bytes:
    """Run it. Each after a zero byte: its path, its library's folder, its built-in modules, and its `sys.path`."""

def may_load() -> bool:
    """Whether the host lets it be loaded into this process."""

def is_built_in(name: str) -> bool:
    """Whether tensorc has that module itself."""

from typing import Any

ref: Any

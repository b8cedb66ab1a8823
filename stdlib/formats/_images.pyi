from typing import TypeVar

from _tensor import Array

_A = TypeVar("_A", bound=Array)

def decode_png(cls: type[_A], data: bytes, max_pixels: int) -> _A:
    """Gray or RGB, with alpha if the file has that channel, as uint8 or uint16."""

def decode_jpeg(cls: type[_A], data: bytes, max_pixels: int) -> _A:
    """Gray, RGB or inverted CMYK, as uint8."""

def encode_jpeg(samples: bytes, height: int, width: int, quality: int) -> bytes:
    """The file of gray or RGB samples."""

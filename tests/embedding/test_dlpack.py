"""Tensors go to NumPy and back through DLPack, with ctypes alone.

NumPy 1 speaks the protocol's unversioned form, so each side's record is put in the other's wrapper.
"""

import ctypes as c
import gc
import unittest
import weakref

import numpy as np
from installed import PREFIX

Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Record(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("rank", c.c_int32),
        ("dtype", c.c_uint8 * 4),
        ("shape", c.c_void_p),
        ("strides", c.c_void_p),
        ("byte_offset", c.c_uint64),
    ]


class Unversioned(c.Structure):
    _fields_ = [("record", Record), ("manager", c.c_void_p), ("deleter", Deleter)]


class Versioned(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("manager", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("record", Record),
    ]


library = c.CDLL(str(PREFIX / "lib" / "libtensorc.so"))
library.tc_error_traceback.restype = c.c_char_p
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
open_capsule = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
CAPSULE_NAME = b"dltensor"


class Offer:
    def __init__(self, managed):
        self.wrapper = Unversioned(managed.record, None, Deleter(lambda _: managed.deleter(c.addressof(managed))))

    def __dlpack__(self, stream=None):
        return new_capsule(c.addressof(self.wrapper), CAPSULE_NAME, None)


class Exchange(unittest.TestCase):
    def setUp(self):
        self.vm, self.wrappers = c.c_void_p(), []
        self.assertEqual(library.tc_open(c.byref(self.vm)), 0)
        self.addCleanup(lambda: self.call("close"))

    def call(self, name, *arguments):
        if getattr(library, f"tc_{name}")(self.vm, *arguments):
            raise RuntimeError(library.tc_error_traceback(self.vm).decode())

    def send(self, array, flags=0):
        capsules, handle = [array.__dlpack__()], c.c_uint64()
        record = Unversioned.from_address(open_capsule(capsules[0], CAPSULE_NAME)).record
        self.wrappers.append(Versioned((1, 0), None, Deleter(lambda _: capsules.clear()), flags, record))
        self.call("from_dlpack", c.byref(self.wrappers[-1]), c.byref(handle))
        self.call("set_global", b"x", handle)
        self.call("release", handle)

    def receive(self, expression):
        handle, managed = c.c_uint64(), c.POINTER(Versioned)()
        self.call("evaluate", expression, c.byref(handle))
        self.call("to_dlpack", handle, c.byref(managed))
        self.call("release", handle)
        self.wrappers.append(Offer(managed.contents))
        return np.from_dlpack(self.wrappers[-1])

    def test_every_dtype_goes_there_and_back_without_a_copy(self):
        for code in "bhilBHILefdFD":
            array = np.arange(24).astype(code).reshape(4, 6)[::-1, 1::2]
            self.send(array)
            same, computed = self.receive(b"x"), self.receive(b"x + x")
            self.assertEqual(
                (same.ctypes.data, same.strides, same.dtype), (array.ctypes.data, array.strides, array.dtype)
            )
            np.testing.assert_array_equal(computed, array + array, strict=True)

    def test_writes_are_seen_on_the_other_side(self):
        array = np.zeros(3, np.float32)
        self.send(array)
        array[0] = 1
        self.call("run", b"x[2] = x[0] + 1\ny = x * 10")
        view = self.receive(b"y")
        self.call("run", b"y[1] = 5\ndel y")
        self.assertEqual((array.tolist(), view.tolist()), ([1, 0, 2], [10, 5, 20]))

    def test_an_array_lives_until_the_script_lets_go(self):
        array = np.ones(3)
        watcher = weakref.ref(array)
        self.send(array)
        del array
        gc.collect()
        self.assertIsNotNone(watcher())
        self.call("run", b"del x")
        self.assertIsNone(watcher())

    def test_read_only_memory_is_never_written(self):
        array = np.ones(3)
        self.send(array, flags=1)
        self.call("run", b"x[0] = 7")
        self.assertEqual((array.tolist(), self.receive(b"x").tolist()), ([1, 1, 1], [7, 1, 1]))

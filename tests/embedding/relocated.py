"""The unpacked tarball must use the libraries that it carries, and none of the system's but glibc."""

import os
import re
import unittest

from installed import PREFIX, build, output_of

EXAMPLES = PREFIX / "docs" / "examples"
LOADS_LIBRARIES = """
import gzip, re, mindspore as ms
assert re.sub("a+", "b", gzip.decompress(gzip.compress(b"caat")).decode()) == "cbt"
assert ms.ops.acos(ms.ops.ones(100)).sum() == 0
print(open("/proc/self/maps").read())
"""


class Relocated(unittest.TestCase):
    def foreign_libraries(self, listing):
        paths = {os.path.realpath(path) for path in re.findall(r"/\S+\.so\S*", listing)}
        self.assertTrue(any(path.startswith(f"{PREFIX.resolve()}/lib/tensorc/") for path in paths), listing)
        return [path for path in paths if not re.search(rf"^{PREFIX.resolve()}/|/(lib[cm]\.|ld-)[^/]*$", path)]

    def test_the_command(self):
        self.assertEqual(self.foreign_libraries(output_of(PREFIX / "bin" / "tensorc", "-c", LOADS_LIBRARIES)), [])

    def test_a_host(self):
        program = build(EXAMPLES / "policy.c")
        self.assertEqual(self.foreign_libraries(output_of("ldd", program)), [])
        self.assertIn("step 2", output_of(program, cwd=EXAMPLES))


unittest.main()

import subprocess
import sys

from harness import CommandTest


class Packages(CommandTest):
    def setUp(self):
        super().setUp()
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.folder / "venv"], check=True)
        self.environment["TENSORC_PYTHON"] = str(self.folder / "venv/bin/python")
        site = next(self.folder.glob("venv/lib/*/site-packages"))
        files = {
            "pure/__init__.py": "import subprocess, sys\nfrom .part import *\nrunner = sys.implementation.name",
            "pure/part.py": "try:\n    from ._fast import value\nexcept ImportError:\n    value = 7",
            "hasty/__init__.py": "try:\n    from ._fast import value\nexcept ImportError:\n    value = 8",
            "hasty/_fast.abi3.so": "",
            "compiled/__init__.py": "open('ran', 'w')",
            "compiled/inner/_core.abi3.so": "",
            "Pure_Thing-1.2.dist-info/METADATA": "Name: Pure-Thing\nVersion: 1.2\n\nVersion: 9",
        }
        for name, text in files.items():
            self.write(site / name, text)

    def output(self, source, **options):
        result = self.run_command("--no-python", "-c", source, **options)
        return result.stdout + result.stderr

    def test_pure_packages_run_inside(self):
        self.write("pure/settings.yaml", "")
        code = "import pure, hasty, importlib.metadata as m; print(pure.runner, pure.value, hasty.value, m.version('pure.thing'))"
        self.assertEqual(self.output(code), "tensorc 7 8 1.2\n")

    def test_the_rest_say_that_they_need_python(self):
        for code in "import compiled", "import socket", "import urllib.request", "import pure; pure.subprocess.run":
            self.assertIn("it needs CPython, which --no-python", self.output(code, code=1))
        self.assertTrue(self.output("import nonesuch", code=1).endswith("No module named 'nonesuch'\n"))
        self.assertFalse((self.folder / "ran").exists())

    def test_python_is_asked_only_when_an_import_would_fail(self):
        self.write("wrapper", "#!/bin/sh\necho >>asked\nexit 1")
        (self.folder / "wrapper").chmod(0o700)
        self.environment["TENSORC_PYTHON"] = "./wrapper"
        self.write("own/part.py", "")
        self.output("import json, numpy, mindspore.nn, own.part")
        self.assertFalse((self.folder / "asked").exists())
        self.assertIn("'./wrapper', cannot be run", self.output("import pure", code=1))

    def test_check_tells_which_imports_need_python(self):
        self.write("a.py", "import pure, compiled.inner\nfrom urllib import request")
        expected = "a.py:1: python: compiled needs CPython\na.py:2: python: urllib.request needs CPython\n"
        self.assertEqual(self.run_command("--no-python", "check", "a.py", code=1).stdout, expected)
        self.assertIn(expected, self.run_command("check", "a.py").stdout)
        self.assertFalse((self.folder / "ran").exists())

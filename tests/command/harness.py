"""Runs the command in a folder of the test's own."""

import os
import pathlib
import subprocess
import tempfile
import textwrap
import unittest

TENSORC = os.environ["TENSORC"]


class CommandTest(unittest.TestCase):
    def setUp(self):
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {
            **os.environ,
            "HOME": str(self.folder),
            "TERM": "xterm",
            "NO_COLOR": "",
            "TENSORC_PYTHON": "",
            "TENSORC_CHECK_LEAKS": "1",
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return name

    def run_command(self, *arguments, input="", code=0):
        result = subprocess.run(
            [TENSORC, *arguments],
            input=input,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self.environment,
            timeout=60,
        )
        self.assertEqual(result.returncode, code, result.stdout + result.stderr)
        return result

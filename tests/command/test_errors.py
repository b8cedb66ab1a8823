import subprocess
import sys

from harness import CommandTest

AS_CPYTHON = {
    "syntax": "x = 1\nprint(x 2)\n",
    "indentation": "if 1:\nprint(1)\n",
    "name": "weights = 1\ndef f(): return weigths\nf()\n",
    "attribute": "class A:\n    weight = 1\nx = (A()\n     .wieght)\n",
    "fallback": "class A:\n    weight = 1\n    def __getattr__(self, name): raise AttributeError(name)\nA().wieght\n",
    "operators": "x = {'é': 0}\nprint('é', 1 + 2 // x['é'])\n",
    "recursion": "def f(n):\n    return f(n + 1) + 1\nf(0)\n",
    "notes": "error = ValueError('a')\nerror.add_note('b')\nraise error\n",
    "chains": """
        try:
            try:
                [1][1]
            except IndexError as error:
                raise KeyError("k") from error
        finally:
            assert 1 > 2, "message"
        """,
}


class Errors(CommandTest):
    def test_tracebacks_are_those_of_cpython(self):
        for name, source in AS_CPYTHON.items():
            with self.subTest(name):
                path = self.folder / self.write(f"{name}_error.py", source)
                expected = subprocess.run([sys.executable, path], capture_output=True, text=True).stderr
                self.assertEqual(self.run_command(path, code=1).stderr, expected)

    def test_missing_files(self):
        self.assertIn("No such file or directory: 'absent.tc'", self.run_command("absent.tc", code=1).stderr)
        self.assertIn("Is a directory", self.run_command(".", code=1).stderr)
        errors = self.run_command(self.write("a.tc", "\nx = 1\nopen('data.bin')"), code=1).stderr
        self.assertRegex(errors, r"line 2, in <module>\n    open\('data.bin'\)\nFileNotFoundError: .*'data.bin'\n$")

    def test_library_frames_are_folded_unless_asked_for(self):
        code = "import json; json.loads('{')"
        self.assertEqual(self.run_command("-c", code, code=1).stderr.count("File "), 1)
        self.assertIn("stdlib/python/json", self.run_command("--full-traceback", "-c", code, code=1).stderr)

    def test_a_misspelt_keyword_gets_a_suggestion(self):
        errors = self.run_command("-c", "def f(kernel_size=1): pass\nf(kernal_size=3)", code=1).stderr
        self.assertTrue(errors.endswith("argument 'kernal_size'. Did you mean: 'kernel_size'?\n"), errors)
        errors = self.run_command("-c", "def f(has_bias=1): pass\nf(bias=3)", code=1).stderr
        self.assertIn("Did you mean: 'has_bias'?", errors)

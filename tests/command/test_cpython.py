"""Imports that reach CPython, through the command."""

import pathlib
import shutil
import signal
import subprocess
import sys
import sysconfig

from harness import TENSORC, CommandTest

# Stands for a package's C extension.
EXTENSION = next(pathlib.Path(sysconfig.get_path("stdlib"), "lib-dynload").glob("_queue.*.so"))


class Bridge(CommandTest):
    def setUp(self):
        super().setUp()
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.folder / "venv"], check=True)
        self.environment["TENSORC_PYTHON"] = str(self.folder / "venv/bin/python")
        self.site = next(self.folder.glob("venv/lib/*/site-packages"))

    def package(self, name, source, is_compiled=True):
        self.write(self.site / name / "__init__.py", f"import sys\nrunner = sys.implementation.name\n{source}")
        if is_compiled:
            shutil.copy(EXTENSION, self.site / name)

    def test_each_package_runs_where_it_can(self):
        self.package("compiled", "")
        self.write(self.site / "compiled/part.py", "value = 3")
        self.package("model", "import mindspore\nfrom ._queue import SimpleQueue")
        self.package("intimate", "sys.getswitchinterval()", is_compiled=False)
        code = """if True:
            import compiled.part as part, model, intimate
            from compiled import *
            print(runner, part.value, model.runner, model.SimpleQueue().qsize(), intimate.runner)"""
        self.assertEqual(self.run_command("-c", code).stdout, "cpython 3 tensorc 0 cpython\n")

    def test_a_standard_module_starts_python_at_its_first_use(self):
        code = """if True:
            import ssl, urllib.request, xml.etree.ElementTree as tree
            from concurrent import futures
            is_loaded = lambda: "libpython" in open("/proc/self/maps").read()
            print(is_loaded(), tree.fromstring("<a b='c'/>").get("b"), is_loaded())"""
        self.assertEqual(self.run_command("-c", code).stdout, "False c True\n")

    def test_a_name_that_a_module_lacks_is_borrowed(self):
        code = """if True:
            import os, statistics, textwrap
            print(hasattr(os, "O_BINARY"), "libpython" in open("/proc/self/maps").read())
            os.environ["WORD"] = "shell"
            print(os.system("echo $WORD"), textwrap.shorten("a b c d e f g h", 9), statistics.quantiles([1, 2, 3]))"""
        self.assertEqual(self.run_command("-c", code).stdout, "False False\nshell\n0 a b [...] [1.0, 2.0, 3.0]\n")
        self.write("a.py", "import os\nfrom shutil import disk_usage\nos.system('true')")
        report = self.run_command("--no-python", "check", "a.py", code=1).stdout
        self.assertEqual(report.count("needs CPython"), 2)
        refused = self.run_command("--no-python", "-c", "import os; os.system('true')", code=1)
        self.assertIn("AttributeError: os.system needs CPython", refused.stderr)

    def test_logging_is_set_up_from_a_file_with_handlers_of_cpython(self):
        sections = {
            "loggers": "keys=root",
            "handlers": "keys=buffer,file",
            "formatters": "keys=plain",
            "logger_root": "level=INFO\nhandlers=buffer",
            "handler_buffer": "class=handlers.MemoryHandler\nargs=(2, ERROR)\ntarget=file",
            "handler_file": "class=handlers.RotatingFileHandler\nargs=('log',)\nformatter=plain",
            "formatter_plain": "format=%(levelname)s %(message)s",
        }
        self.write("log.ini", "".join(f"[{name}]\n{body}\n" for name, body in sections.items()))
        code = """if True:
            import logging.config
            logging.config.fileConfig("log.ini")
            for level in 10, 20, 30: logging.log(level, "%d", level)
            print(open("log").read())"""
        self.assertEqual(self.run_command("-c", code).stdout, "INFO 20\nWARNING 30\n\n")

    def test_an_error_has_one_traceback(self):
        self.package("compiled", "def call(function):\n    return function()")
        self.write("a.py", "import compiled\ncompiled.call(lambda: 1 / 0)")
        lines = self.run_command("a.py", code=1).stderr.splitlines()
        places = [line.rpartition("/")[2].strip() for line in lines if line.startswith("  File")]
        self.assertEqual(
            places,
            ['File "a.py", line 2, in <module>', '__init__.py", line 4, in call', 'File "a.py", line 2, in <lambda>'],
        )
        self.assertIn("    return function()", lines)
        self.assertEqual(
            (lines[0], lines[-1]), ("Traceback (most recent call last):", "ZeroDivisionError: division by zero")
        )

    def test_output_keeps_its_order_and_nothing_is_lost_at_the_end(self):
        self.package("compiled", "import atexit\nlog = open('log', 'w')\natexit.register(print, 'end')")
        code = """if True:
            import compiled, subprocess, sys
            own = open("own", "w")
            compiled.kept = lambda: own
            print(1); subprocess.run(["echo", "2"]); print(3)
            compiled.log.write("theirs"); own.write("ours")
            sys.exit(4)"""
        result = self.run_command("-c", code, code=4)
        self.assertEqual((result.stdout, result.stderr), ("1\n2\n3\nend\n", ""))
        self.assertEqual([(self.folder / name).read_text() for name in ("log", "own")], ["theirs", "ours"])

    def test_ctrl_c_stops_a_long_call_once(self):
        self.package("compiled", "import os, time\ndef wait():\n    os.write(1, b'ready\\n')\n    time.sleep(60)")
        code = "import compiled\ntry: compiled.wait()\nexcept KeyboardInterrupt: print(compiled.runner)"
        default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen(
            [TENSORC, "-c", code], stdout=subprocess.PIPE, env=self.environment, preexec_fn=default
        ) as process:
            self.assertEqual(process.stdout.readline(), b"ready\n")
            process.send_signal(signal.SIGINT)
            self.assertEqual((process.communicate(timeout=20)[0], process.returncode), (b"cpython\n", 0))

    def test_without_the_grant_nothing_loads_it(self):
        result = self.run_command("--no-python", "-c", "import _cpython; _cpython.import_module('socket')", code=1)
        self.assertIn("it needs CPython, and --no-python or the host rules that out", result.stderr)

import os
import re
import shutil
import subprocess

from harness import TENSORC, CommandTest

APPLICATION = """
    import importlib, pathlib, re, sys, zlib
    import mindspore as ms, numpy as np
    from typing import TYPE_CHECKING
    from parts.model import net
    if TYPE_CHECKING:
        import nonesuch
    ms.load_checkpoint("weights/net.safetensors", net)
    print(sys.argv[1:], net(ms.ops.ones((1, 4))).tolist(), importlib.import_module("parts.by_name").answer)
    print(re.sub("é+", "e", (pathlib.Path(__file__).resolve().parent / "../größe.txt").read_text()))
    print(zlib.crc32(b"abc"), np.linalg.eigvalsh(np.diag([2.0, 1])), ms.ops.erf(ms.ops.ones(64))[0])
"""


class Bundles(CommandTest):
    def setUp(self):
        super().setUp()
        self.elsewhere = self.folder / "elsewhere"
        self.elsewhere.mkdir()
        self.environment["TENSORC_PYTHON"] = ""

    def bundle(self, script, *options, code=0):
        return self.run_command("bundle", script, *options, "-o", "elsewhere/app", code=code)

    def run_bundle(self, *arguments, code=0, prefix=()):
        command = [*prefix, "./app", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, cwd=self.elsewhere, env=self.environment)
        self.assertEqual(result.returncode, code, result.stdout + result.stderr)
        return result

    def bundle_application(self):
        """Gives what the script prints under the command."""
        self.write("source/main.py", APPLICATION)
        self.write("source/parts/__init__.py", "")
        self.write("source/parts/model.py", "from mindspore import nn\nfrom . import sizes\nnet = nn.Dense(sizes.n, 2)")
        self.write("source/parts/sizes.tc", "n = 4")
        self.write("source/parts/by_name.py", "answer = 42")
        self.write("größe.txt", "réésumé")
        self.write("weights/.secret", "")
        saving = "import mindspore as ms; ms.save_checkpoint(ms.nn.Dense(4, 2), 'weights/net.safetensors')"
        self.run_command("-c", saving)
        self.assertIn("lapack", self.bundle("source/main.py", "--data", "weights", "--data", "größe.txt").stdout)
        return self.run_command("source/main.py", "-h", "a b").stdout

    def use_python(self):
        """Debian's, with a folder of packages."""
        self.environment |= {"TENSORC_PYTHON": "/usr/bin/python3", "PYTHONPATH": str(self.folder / "site")}
        (self.folder / "site").mkdir()

    def test_it_runs_elsewhere_and_in_a_root_with_only_glibc(self):
        listing = subprocess.run(["ldd", TENSORC], capture_output=True, text=True, check=True).stdout
        if "libasan" in listing:
            self.skipTest("the plug-in would bring a second copy of the sanitizer")
        expected = self.bundle_application()
        self.assertEqual(self.run_bundle("-h", "a b").stdout, expected)
        if subprocess.run(["unshare", "-r", "true"], capture_output=True).returncode:
            self.skipTest("an empty root needs user namespaces")
        for library in re.findall(r"(?<!\S)/\S+", listing):
            self.assertRegex(library, r"/(libc\.|libm\.|ld-linux)")
            copy = self.elsewhere / library[1:]
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
        before = sorted(self.elsewhere.rglob("*"))
        result = self.run_bundle("-h", "a b", prefix=["unshare", "-r", "--root", self.elsewhere])
        self.assertEqual((result.stdout, result.stderr), (expected, ""))
        self.assertEqual(sorted(self.elsewhere.rglob("*")), before)

    def test_its_files_lie_over_the_disk(self):
        script = """
            import glob, os, shutil, helper
            def fault(call, *arguments):
                try:
                    call(*arguments)
                except OSError as error:
                    return error.strerror
            print(helper.origin, os.listdir("data"), os.path.getsize("./data//a.txt"), open("beside.txt").read())
            print(fault(open, "data/a.txt", "w"), fault(os.remove, "data/a.txt"), fault(open, "data"), sep="|")
            shutil.copyfile("data/a.txt", "data/b.txt")
            print(sorted(glob.glob("data/*")), fault(os.rename, "data/b.txt", "data/a.txt"))
            os.chdir("data")
            with open("a.txt", "rb") as file:
                print(file.seek(9), file.read(), file.seek(-2, 2), file.read())
        """
        self.write("main.py", script)
        self.write("helper.py", "origin = 'bundled'")
        self.write("data/a.txt", "abc")
        self.write("data/.hidden", "")
        self.bundle("main.py", "--data", "data/")
        self.write("elsewhere/helper.tc", "origin = 'stray'")
        self.write("elsewhere/beside.txt", "real")
        self.assertEqual(
            self.run_bundle().stdout.splitlines(),
            [
                "bundled ['a.txt'] 3 real",
                "Read-only file system|Read-only file system|Is a directory",
                "['data/a.txt', 'data/b.txt'] Read-only file system",
                "9 b'' 1 b'bc'",
            ],
        )
        self.assertEqual((self.elsewhere / "data/b.txt").read_text(), "abc")

    def test_installed_packages_come_whole(self):
        self.use_python()
        package = "import asyncio, os, lone\ntext = open(os.path.dirname(__file__) + '/words.txt').read()\n"
        self.write("site/pure/__init__.py", package + "def rare():\n    import ctypes")
        self.write("site/pure/words.txt", "hello")
        self.write("site/pure-1.5.dist-info/METADATA", "Name: pure\nVersion: 1.5")
        self.write("site/lone.py", "")
        self.write("main.py", "import importlib.metadata, pure\nprint(pure.text, importlib.metadata.version('pure'))")
        self.assertIn("with pure, lone", self.bundle("main.py").stdout)
        shutil.rmtree(self.folder / "site")
        self.assertEqual(self.run_bundle().stdout, "hello 1.5\n")

    def test_what_needs_cpython_is_refused_by_name(self):
        self.use_python()
        self.write("site/fast/__init__.py", "from . import _speed")
        self.write("site/fast/_speed.so", "")
        self.write("site/wrapper.py", "import fast")
        for source, complaint in [
            ("def f():\n    import fast", "main.py:2: 'fast' needs CPython"),
            ("import wrapper", "wrapper.py:1: 'fast' needs CPython"),
            ("from ctypes import c_int", "main.py:1: 'ctypes' needs CPython"),
            ("import nonesuch", "main.py:1: no module named 'nonesuch'"),
            ("x = (", "main.py:1: '(' was never closed"),
        ]:
            self.assertIn(complaint, self.bundle(self.write("main.py", source), code=1).stderr)
        self.assertEqual(os.listdir(self.elsewhere), [])
        self.write("main.py", "try:\n    import fast\nexcept ImportError:\n    print('slow')")
        self.assertIn("go without it", self.bundle("main.py").stderr)
        self.assertEqual(self.run_bundle().stdout, "slow\n")

    def test_no_input_is_overwritten_and_a_cut_shows(self):
        self.write("main.py", "import sys\nsys.exit(3)")
        self.assertIn("will not overwrite", self.run_command("bundle", "main.py", "-o", "./main.py", code=1).stderr)
        self.assertIn("does not exist", self.bundle("main.py", "--data", "absent", code=1).stderr)
        sizes = set()
        for _ in range(2):
            self.bundle("main.py", "--data", ".")
            sizes.add(os.path.getsize(self.elsewhere / "app"))
        self.assertEqual(len(sizes), 1)
        self.run_bundle(code=3)
        os.truncate(self.elsewhere / "app", sizes.pop() - 1000)
        self.assertIn("cut short", self.run_bundle(code=1).stderr)

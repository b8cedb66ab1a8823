from harness import CommandTest


class Check(CommandTest):
    def test_lists_what_is_lacking_without_running(self):
        self.write("helper.py", "open('ran', 'w')\nimport socket")
        script = """
            import helper, os.path as paths, textwrap
            import torch
            from math import sqrt, nonesuch
            async def f(paths):
                await paths.anything
            match paths.joined:
                case [x]: textwrap.dedent("", colour=1)
            try:
                import optional
            except ImportError:
                pass
            """
        self.assertEqual(
            self.run_command("check", self.write("a.py", script), code=1).stdout.splitlines(),
            [
                "a.py:2: import: no module named 'torch'",
                "a.py:3: name: math.nonesuch",
                "a.py:4: syntax: tensorc does not support 'async'",
                "a.py:5: syntax: tensorc does not support 'await'",
                "a.py:6: syntax: tensorc does not support 'match' statements",
                "a.py:6: name: os.path.joined",
                "a.py:7: keyword: textwrap.dedent(colour=...)",
                "helper.py:2: import: no module named 'socket'",
            ],
        )
        self.assertFalse((self.folder / "ran").exists())

    def test_a_folder_stands_for_its_scripts(self):
        self.write("common.py", "")
        self.write("models/net.py", "import common, socket")
        self.write(".hidden/a.py", "import socket")
        self.assertEqual(
            self.run_command("check", ".", code=1).stdout, "models/net.py:1: import: no module named 'socket'\n"
        )

    def test_a_script_that_lacks_nothing(self):
        script = "from math import *\nimport os\nclass A:\n    b = pi\n    c = b\nos.mine = [len(x) for x in __file__]"
        self.assertIn("Nothing is lacking", self.run_command("check", self.write("a.py", script)).stdout)
        self.assertIn("name: absent", self.run_command("check", self.write("a.py", "absent()"), code=1).stdout)
        self.assertIn("No such file", self.run_command("check", "b.py", code=1).stderr)

    def test_what_a_program_never_reaches_is_left_out(self):
        script = """
            def unused():
                first()
            def helper():
                second()
            class Used:
                run = helper
            if __name__ == "__main__":
                Used()
            """
        self.assertEqual(self.run_command("check", self.write("a.py", script), code=1).stdout, "a.py:4: name: second\n")
        self.assertIn("name: first", self.run_command("check", ".", code=1).stdout)

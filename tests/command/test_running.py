import select
import signal
import subprocess

from harness import TENSORC, CommandTest


class Running(CommandTest):
    def test_help_and_version(self):
        self.assertIn("--dump-graph", self.run_command("--help").stdout)
        self.assertRegex(self.run_command("--version").stdout, r"^tensorc \d+\.\d+\.\d+\n$")

    def test_a_wrong_command_line_exits_with_2(self):
        for line in (
            "--nope",
            "-c",
            "--threads 0",
            "--threads x",
            "--mode fast",
            "--device tpu",
            "check",
            "--dump-bytecode",
            "--dump-graph a.py",
            "--profile trace.json a.py",
        ):
            self.assertIn(line.split()[0], self.run_command(*line.split(), code=2).stderr)

    def test_arguments_reach_the_script(self):
        show = "import sys; print(sys.argv, __name__)"
        self.assertEqual(self.run_command("-c", show, "--help").stdout, "['-c', '--help'] __main__\n")
        self.assertEqual(
            self.run_command(self.write("é.tc", show), "-i", "a b").stdout, "['é.tc', '-i', 'a b'] __main__\n"
        )
        self.assertEqual(self.run_command("-", "x", input=show).stdout, "['-', 'x'] __main__\n")
        self.assertEqual(self.run_command(input=show).stdout, "[''] __main__\n")

    def test_a_script_runs_by_its_first_line_and_imports_its_neighbours(self):
        self.write("app/helper.py", "word = 'found'")
        script = self.folder / self.write("app/main", f"#!{TENSORC}\nimport helper\nprint(helper.word)")
        script.chmod(0o755)
        self.assertEqual(subprocess.check_output([script], text=True), "found\n")

    def test_the_scripts_own_path_is_absolute(self):
        shown = self.run_command(self.write("a.tc", "print(__file__)")).stdout
        self.assertEqual(shown, f"{self.folder.resolve()}/a.tc\n")

    def test_an_exception_hook_takes_the_place_of_the_traceback(self):
        code = "import sys; sys.excepthook = lambda kind, error, _: %s; 1 / 0"
        result = self.run_command("-c", code % "print(kind.__name__)", code=1)
        self.assertEqual((result.stdout, result.stderr), ("ZeroDivisionError\n", ""))
        self.assertIn("ZeroDivisionError", self.run_command("-c", code % "broken", code=1).stderr)

    def test_exit_codes(self):
        self.run_command("-c", "import sys; sys.exit()")
        self.run_command("-c", "raise SystemExit(7)", code=7)
        self.assertEqual(self.run_command("-c", "raise SystemExit('why')", code=1).stderr, "why\n")

    def test_output_that_cannot_be_written_is_an_error(self):
        with open("/dev/full", "w") as full:
            result = subprocess.run([TENSORC, "-c", "print(1)"], stdout=full, stderr=subprocess.PIPE, text=True)
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write", result.stderr)

    def test_unbuffered_output_comes_before_the_end(self):
        with subprocess.Popen([TENSORC, "-u", "-c", "print(1)\nwhile True: pass"], stdout=subprocess.PIPE) as process:
            is_ready = select.select([process.stdout], [], [], 30)[0]
            process.kill()
        self.assertTrue(is_ready and process.returncode == -signal.SIGKILL)

    def test_ctrl_c_runs_finally_blocks(self):
        code = "try:\n  print(flush=True)\n  while True: pass\nfinally: print(*[i for i in range(3)])"
        with subprocess.Popen(
            [TENSORC, "-c", code],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=30)
        self.assertEqual((process.returncode, output), (130, "0 1 2\n"))
        self.assertIn("KeyboardInterrupt", errors)

    def test_dump_bytecode_does_not_run(self):
        listing = self.run_command("--dump-bytecode", self.write("a.tc", "def f(x):\n    return x + 1\nexit(3)")).stdout
        self.assertRegex(listing, r"f, line 1.*\n +2 +0 +ADD +%1, x, 1\n")

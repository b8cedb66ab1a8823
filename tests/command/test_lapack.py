"""The LAPACK plug-in as a guest in the process: absent, interrupted and short of memory."""

import pathlib
import shutil
import signal
import subprocess
import time
import unittest

from harness import TENSORC, CommandTest


class Lapack(CommandTest):
    def test_without_it_the_error_names_the_package(self):
        alone = shutil.copy(TENSORC, self.folder)
        script = "import numpy as np; print(np.linalg.det(np.eye(3))); np.linalg.svd(np.eye(3))"
        result = subprocess.run([alone, "-c", script], capture_output=True, text=True, env={})
        self.assertEqual(result.stdout, "1.0\n")
        self.assertRegex(result.stderr, "RuntimeError: .*libopenblas-serial-dev")

    def test_an_interrupt_stops_a_factorization_and_the_next_is_right(self):
        script = """
            import numpy as np
            a = np.random.rand(5000, 5000)
            try:
                print(np.linalg.eigvals(np.eye(2)).size, flush=True)
                np.linalg.eig(a)
            except KeyboardInterrupt:
                print(np.linalg.svd(np.eye(40) * 3)[1].sum())
            """
        with subprocess.Popen(
            [TENSORC, self.folder / self.write("long.tc", script)],
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            self.addCleanup(process.kill)
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.communicate(timeout=30)[0], "120.0\n")

    @unittest.skipIf("sanitize" in pathlib.Path(TENSORC).parts, "the sanitizer needs all the address space")
    def test_no_room_for_its_buffer_is_a_memory_error(self):
        script = "import numpy as np; np.linalg.inv(np.eye(200))"
        limited = ["sh", "-c", 'ulimit -v 120000; exec "$@"', "sh", TENSORC, "--threads", "1", "-c", script]
        self.assertIn("MemoryError", subprocess.run(limited, capture_output=True, text=True, timeout=30).stderr)

from harness import CommandTest


class Check(CommandTest):
    def test_lists_what_is_lacking_without_running(self):
        self.write("helper.py", "open('ran', 'w')\nimport socket")
        script = """
            import helper, os.path as paths, textwrap
            import tensorflow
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
                "a.py:2: import: no module named 'tensorflow'",
                "a.py:3: name: math.nonesuch",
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

    def test_calls_that_always_raise(self):
        calls = {
            "ms.CSRTensor()": "tensorc does not support mindspore.CSRTensor",
            "ms.nn.Dense(3)": "mindspore.nn.Dense: missing a required argument: 'out_channels'",
            "ms.nn.ReLU(1, 2, 3)": "mindspore.nn.ReLU: too many positional arguments",
            "ms.nn(1)": "mindspore.nn cannot be called",
            "ms.save_checkpoint(net, 'a', enc_key=b'k')": "mindspore.save_checkpoint(enc_key=b'k')",
            "ms.load_checkpoint('a', dec_key=b'k')": "(dec_key=b'k')",
            "ms.load_param_into_net(net, {}, False, True)": "(remove_redundancy=True)",
            "ms.train.CheckpointConfig(enc_key=b'k')": "(enc_key=b'k')",
            "ms.Model(net, boost_level='O1')": "(boost_level='O1')",
            "ms.amp.build_train_network(net, None, boost_level='O2')": "(boost_level='O2')",
            "ms.ops.Custom('a.so:f', func_type='aot')": "(func_type='aot')",
            "ms.dataset.GeneratorDataset([], schema='a.json')": "(schema='a.json')",
            "ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.AUTO_PARALLEL)": "(parallel_mode='auto_parallel')",
            "np.load('a', 'r+')": "numpy.load(mmap_mode='r+')",
            "np.genfromtxt('a', usemask=True)": "(usemask=True)",
        }
        start = "import mindspore as ms, numpy as np; net = ms.nn.Dense(*[1, 2]); np.load(net, mmap_mode=net)"
        found = self.run_command("check", self.write("a.py", "\n".join([start, *calls])), code=1).stdout.splitlines()
        self.assertEqual(len(found), len(calls), found)
        for number, (line, message) in enumerate(zip(found, calls.values()), 2):
            self.assertTrue(line.startswith(f"a.py:{number}: call: ") and line.endswith(message), line)
        attempts = [f"pytest.raises((NotImplementedError, TypeError), lambda: {call})" for call in calls]
        self.run_command("-c", "\n".join(["import pytest", start.rpartition(";")[0], *attempts]))

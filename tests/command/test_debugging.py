import re

from harness import CommandTest

SCRIPT = """
    def double(x):
        y = x * 2
        return y
    def main(scale):
        breakpoint()
        total = double(scale)
        for each in range(3):
            total += double(each)
        print("total", total)
    main(5)
    """


class Debugger(CommandTest):
    def session(self, commands, *options, script=SCRIPT, code=0):
        output = self.run_command(
            *options, self.write("a.py", script), input=commands.replace(";", "\n") + "\n", code=code
        ).stdout
        return [int(line) for line in re.findall(r"> \S*a\.py\((\d+)\)", output)], output

    def test_stepping(self):
        self.assertEqual(self.session("n;s;n;n;n;n;;until;c")[0], [5, 6, 2, 3, 7, 8, 7, 8, 9])
        lines, output = self.session("n;s;r;w;u;p scale;c")
        self.assertEqual(lines, [5, 6, 2, 3, 3, 6])
        self.assertIn("--Return-- 10", output)
        self.assertIn("(Pdb) 5\n", output)

    def test_variables_can_be_read_and_set(self):
        output = self.session("scale = 50;[scale + i for i in range(2)];nonesuch;a;c")[1]
        for expected in "[50, 51]", "*** NameError", "scale = 50", "total 106":
            self.assertIn(expected, output)

    def test_breakpoints(self):
        self.assertEqual(self.session("b double;c;c;cl 1;b 8, each == 2;c;c")[0], [5, 2, 2, 8])
        script = "def f(x): return x\nbreakpoint()\n[f(x) for x in range(3)]"
        self.assertEqual(self.session("b f;c;c;c;c", script=script)[0], [2, 1, 1, 1])

    def test_stepping_through_a_generator(self):
        script = "def g(x):\n    yield x\n    yield from [x]\nbreakpoint()\nprint(list(g(1)))"
        self.assertIn("[1, 1]", self.session("s;s;s;s;c", script=script)[1])

    def test_quitting_ends_the_script(self):
        self.assertNotIn("total", self.session("q", code=1)[1])

    def test_post_mortem(self):
        script = "def f(x):\n    y = x + 1\n    return y / 0\nz = 3\nf(z)"
        lines, output = self.session("locals;u;p z * 2;q", "--pdb", script=script, code=1)
        self.assertEqual(lines, [3, 5])
        self.assertIn("x = 3\ny = 4\n", output)
        self.assertIn("(Pdb) 6\n", output)

    def test_a_failed_assert_shows_its_values(self):
        test = """
            def test_it():
                items, unseen = iter([3, 4]), 1
                assert next(items) + 1 == len("abc") and unseen
            """
        output = self.run_command(
            "test", "--pdb", self.write("test_a.py", test), input="next(items)\np next(items, 9)\n", code=1
        ).stdout
        self.assertIn('  where next(items) + 1 = 4\n  where len("abc") = 3\n', output)
        self.assertNotIn("where unseen", output)
        self.assertIn("(Pdb) 4\n(Pdb) 9\n", output)


class DetectNan(CommandTest):
    def last_place(self, body, mode):
        script = f"import mindspore as ms\ndef f(x):\n    y = x - 1\n    z = {body}\n    return (z * 2).sum()\n"
        self.write("a.py", script + "ms.grad(ms.jit(f))(ms.Tensor([1.0, 2.0, 3.0]))")
        errors = self.run_command("--detect-nan", "--mode", mode, "a.py", code=1).stderr
        return re.findall(r"line (\d+)", errors)[-1], errors.splitlines()[-1]

    def test_forward_and_backward(self):
        for mode in "pynative", "graph":
            forward = "FloatingPointError: log made a NaN, in a result of shape (3,)"
            self.assertEqual(self.last_place("(y - 1).log()", mode), ("4", forward))
            backward = "FloatingPointError: the gradient of sqrt made a NaN"
            self.assertEqual(self.last_place("y.sqrt() * 0", mode), ("4", backward))

    def test_inside_the_library_only_a_nan_that_comes_out_counts(self):
        script = """
            import mindspore as ms
            from mindspore.experimental import optim
            weight = ms.Parameter(ms.Tensor([1.0]))
            optim.RAdam([weight])((ms.Tensor([1.0]),))
            def f():
                loss = ms.ops.var(ms.Tensor([1.0]), ddof=1)
                return loss
            f()
            """
        errors = self.run_command("--detect-nan", self.write("a.py", script), code=1).stderr
        self.assertEqual(re.findall(r"line (\d+)", errors), ["8", "6"])
        self.assertNotIn("leaked", errors)

    def test_a_nan_that_was_asked_for_passes(self):
        code = "import mindspore as ms; print(ms.ops.nansum(ms.Tensor([1.0, float('nan')]) * 2))"
        self.assertEqual(self.run_command("--detect-nan", "-c", code).stdout, "2.0\n")

import json
import subprocess

from harness import CommandTest

BRANCHY = """
    import mindspore as ms

    @ms.jit
    def f(x):
        y = ms.ops.tanh(x * 2 + 1)
        if y.sum() > 0:  # a "quoted" \\ comment <b>
            return y * y
        return -y

    for sign in (1, 1, -1):
        f(ms.Tensor([1.0, 2.0, 3.0]) * sign)
    """


class Observing(CommandTest):
    def setUp(self):
        super().setUp()
        self.script = self.write("model.tc", BRANCHY)

    def test_graphs_as_text(self):
        text = self.run_command("--dump-graph", "-", self.script).stdout
        self.assertRegex(text, r"graph 1: 5 operations in \d kernels?, run 3 times")
        self.assertRegex(text, r"fused:\n +%\d = multiply\(%0, 2\) : float32 \(3,\) +# model.tc:5  y = ")
        self.assertIn("%0 = input : float32 (3,)", text)
        self.assertIn("run by model.tc:6  if y.sum() > 0:", text)
        self.assertIn("then graph 2, 2 times, from model.tc:7  return y * y", text)
        self.assertIn("then graph 3, 1 time, from model.tc:8  return -y", text)

    def test_a_rewrite_is_shown_with_its_pattern(self):
        source = "from mindspore import jit, ops\njit(lambda x: ops.softmax(x @ x.T) @ x)(ops.ones((2, 3)))"
        text = self.run_command("--dump-graph", "-", self.write("attend.tc", source)).stdout
        self.assertRegex(text, r"= attention\(.*# attend.tc:2 .*, rewritten from softmax\(q @ k\) @ v")
        self.assertNotIn("matmul", text)

    def test_graphviz_reads_the_dot_and_source_stays_text(self):
        self.run_command("--dump-graph", "graphs.dot", self.script)
        drawn = subprocess.run(["dot", "-Tsvg", self.folder / "graphs.dot"], capture_output=True, text=True, check=True)
        self.assertEqual(drawn.stderr, "")
        self.assertIn(">fused<", drawn.stdout)
        self.assertIn("&quot;quoted&quot; \\ comment &lt;b&gt;", drawn.stdout)

    def test_a_file_that_cannot_be_written_is_refused_before_the_run(self):
        for option in ("--dump-graph=absent/a", "--profile=absent/a.json"):
            result = self.run_command(option, "-c", "print('ran')", code=1)
            self.assertEqual((result.stdout, "absent/a" in result.stderr), ("", True))

    def test_profile_tables(self):
        report = self.run_command("--profile", self.script).stderr
        self.assertRegex(report, r"% +1  negative\n")
        self.assertRegex(report, r"% +2  model.tc:7  return y \* y\n")

    def test_profile_trace(self):
        self.run_command("--profile=trace.json", self.script)
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertEqual((events[-1]["name"], events[-1]["args"]["line"]), ("negative", "model.tc:8  return -y"))
        self.assertEqual([event["ts"] for event in events], sorted(event["ts"] for event in events))

    def test_stats(self):
        report = self.run_command("--stats", self.script).stderr
        self.assertIn("plan_hits", report)
        self.assertIn("model.tc:6", report)

    def test_a_shape_mismatch_is_shown_at_the_users_line_in_both_modes(self):
        script = self.write("bad.tc", "from mindspore import nn, ops\nlayer = nn.Dense(4, 5)\nlayer(ops.ones((2, 3)))")
        for mode in ("pynative", "graph"):
            errors = self.run_command("--mode", mode, script, code=1).stderr
            self.assertRegex(errors, r"^Traceback.*\n.*line 3, in <module>\n    layer\(.*\nValueError: .*\(2, 3\)")

    def test_the_repl_prints_tensors_as_mindspore_does(self):
        shown = self.run_command("-i", input="import mindspore as ms\nms.Tensor([1, 2])\n").stdout
        self.assertEqual(shown, "Tensor(shape=[2], dtype=Int64, value= [1, 2])\n")

    def test_check_knows_the_tensor_library(self):
        script = self.write("a.tc", "import mindspore.nn as nn\nnn.Dense(1, 2, has_bias=True, tint=1)\nnn.Nonesuch()")
        self.assertEqual(
            self.run_command("check", script, code=1).stdout,
            "a.tc:2: keyword: mindspore.nn.Dense(tint=...)\na.tc:3: name: mindspore.nn.Nonesuch\n",
        )

    def test_names_that_load_on_first_use_are_suggested(self):
        for code, name in (("ms.nn.Dence", "Dense"), ("ms.Tensor([1.0]).maen()", "mean")):
            errors = self.run_command("-c", f"import mindspore as ms; {code}", code=1).stderr
            self.assertIn(f"Did you mean: '{name}'?", errors)

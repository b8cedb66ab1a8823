import re
import tempfile
import unittest

from installed import EXAMPLES, HERE, PREFIX, build, output_of

POLICY_IN_A_SCRIPT = """
from policy import ms, policy
for step in range(3):
    print(f"step {step}: first score {policy(ms.Tensor([[float(i <= step) for i in range(32)]]))[0, 0].item():.4f}")
"""

MINILM_IN_A_SCRIPT = f"""
import sys
sys.path.append({str(HERE.parent / "text")!r})
from minilm import MiniLM, tensorc
from small_models import write_minilm
write_minilm(sys.argv[1], tensorc.save_checkpoint)
model = MiniLM(sys.argv[1])
for sentence in sys.argv[2:]:
    print("%7.4f  %s" % ((model(sys.argv[2]) @ model(sentence)).item(), sentence))
"""


class Hosts(unittest.TestCase):
    def test_the_c_host_agrees_with_a_script_on_either_library(self):
        self.assertLessEqual(len((EXAMPLES / "policy.c").read_text().splitlines()), 30)
        expected = output_of(PREFIX / "bin" / "tensorc", "-c", POLICY_IN_A_SCRIPT, cwd=EXAMPLES)
        for static in (False, True):
            program = build(EXAMPLES / "policy.c", static)
            self.assertEqual(output_of(program, cwd=EXAMPLES), expected)
            self.assertEqual("libtensorc" in output_of("ldd", program), not static)

    def test_a_pytorch_model_is_fine_tuned(self):
        folder = PREFIX.parent
        (folder / "regressor.py").write_text((EXAMPLES / "regressor.py").read_text())
        output_of(PREFIX / "bin" / "tensorc", "regressor.py", cwd=folder)
        report = output_of(build(EXAMPLES / "finetune.c"), "regressor.pt", "tuned.pt", cwd=folder)
        first, last = map(float, re.findall(r"loss (\S+)", report))
        self.assertLess(last, first / 20)
        self.assertNotEqual((folder / "tuned.pt").read_bytes(), (folder / "regressor.pt").read_bytes())

    def test_the_simulation_keeps_its_energy(self):
        rows = re.findall(r"potential +(\S+), total (\S+)", output_of(build(EXAMPLES / "simulation.cpp")))
        potentials, totals = ([float(each) for each in column] for column in zip(*rows))
        self.assertGreater(max(potentials) - min(potentials), 0.5)
        self.assertLess(max(totals) - min(totals), 0.005)

    def test_the_sandbox_carries_on(self):
        outcomes = [
            line.split(": ")[-1] for line in output_of(build(EXAMPLES / "sandbox.c"), cwd=EXAMPLES).splitlines()
        ]
        limits = ["out of steps"] * 2 + ["out of memory"] * 2
        errors = ["RecursionError", "PermissionError", "SystemExit"]
        self.assertEqual(outcomes, [*limits, *errors, "interrupted", "the VM still says 42"])

    def test_sentences_on_four_threads(self):
        sentences = ["The café", "a b", "中", "the cafe", "?", "a b"]
        with tempfile.TemporaryDirectory() as folder:
            script = PREFIX / "bin" / "tensorc", "-c", MINILM_IN_A_SCRIPT, folder, *sentences
            expected = output_of(*script, cwd=EXAMPLES)
            self.assertEqual(output_of(build(EXAMPLES / "minilm.c"), folder, *sentences, cwd=EXAMPLES), expected)

    def test_a_warm_call_allocates_nothing(self):
        report = output_of(build(HERE / "policy_calls.c"), EXAMPLES / "policy.tc")
        self.assertEqual(report.count(" 0 allocations"), 2)

    def test_eight_vms_on_eight_threads(self):
        self.assertEqual(output_of(build(HERE / "threads.c")), "8 of 8 VMs agree\n")

    def test_eight_vms_share_mapped_weights_until_one_trains(self):
        with tempfile.TemporaryDirectory() as folder:
            memory, scores = output_of(build(HERE / "shared_weights.c"), f"{folder}/net.safetensors", "1024").split()
        self.assertLess(float(memory), 2)  # A copy for each would make 8.
        self.assertEqual(scores, "!=======")

    def test_cmake_builds_hosts_of_a_bundle_and_one_loads_nothing(self):
        with tempfile.TemporaryDirectory() as folder:
            output_of("cmake", "-S", HERE / "cmake", "-B", folder, f"-DCMAKE_PREFIX_PATH={PREFIX}")
            output_of("cmake", "--build", folder)
            shared, alone = (output_of(f"{folder}/{host}", f"{folder}/libraries") for host in ("shared", "standalone"))
            self.assertEqual(output_of(f"{folder}/libraries"), shared)
            self.assertIn("no dynamic section", output_of("readelf", "--dynamic", f"{folder}/standalone"))
        common = "['éé', 'é'] [b'abc', b'abc', b'abc']\nba7816bf True\n"
        self.assertEqual(shared, common + "[1. 2.]\n")
        self.assertRegex(alone, re.escape(common) + ".*loads nothing")

    def test_stubs_have_signatures_and_docstrings(self):
        stubs = PREFIX / "share" / "tensorc" / "stubs"
        saving = (stubs / "mindspore" / "train" / "serialization.pyi").read_text()
        self.assertRegex(saving, r'def load_checkpoint\(.*mmap: bool=False\) -> .*:\n    """The Parameters')
        for name in ("load_checkpoint", "Tensor"):
            self.assertIn(f"{name} as {name}", (stubs / "mindspore" / "__init__.pyi").read_text())
        self.assertEqual((stubs / "tensorc" / "nn" / "__init__.pyi").read_text(), "from mindspore.nn import *\n")

    def test_just_the_headers_functions_are_exported(self):
        header = re.sub(r"/\*.*?\*/|typedef [^;]*;", "", (PREFIX / "include" / "tensorc.h").read_text(), flags=re.S)
        declared = set(re.findall(r"\b(tc_\w+)\(", header))
        for library, kind in (
            ("libtensorc.so", "--dynamic"),
            ("libtensorc.a", "--extern-only"),
            ("libtensorc-standalone.a", "--extern-only"),
        ):
            listing = output_of("nm", kind, "--defined-only", "--format=just-symbols", PREFIX / "lib" / library)
            self.assertEqual(set(listing.split()), declared)

    def test_the_man_page_has_every_option(self):
        page = (PREFIX / "share" / "man" / "man1" / "tensorc.1").read_text().replace("\\-", "-")
        options = re.findall(r"--[a-z-]+", output_of(PREFIX / "bin" / "tensorc", "--help"))
        self.assertEqual([option for option in options if option not in page], [])

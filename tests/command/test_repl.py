import os
import pty
import select
import signal

from harness import TENSORC, CommandTest

PASTED = """\
class Pair:
    def first(self):
        return 1

    def second(self):

        return 2
@staticmethod
def f(): pass
try:
    Pair().first()

finally:
    Pair().second() * 21
"""


class Terminal:
    """The command on a pseudo-terminal."""

    def __init__(self, environment):
        self.process, self.descriptor = pty.fork()
        if self.process == 0:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.execve(TENSORC, [TENSORC], environment)
        self.unread = b""
        self.wait_for(">>> ")

    def wait_for(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.descriptor], [], [], 30)[0], f"{text!r} did not come after {self.unread!r}"
            self.unread += os.read(self.descriptor, 4096)
        seen, _, self.unread = self.unread.partition(text.encode())
        return seen.decode()

    def type(self, keys, until="\n>>> "):
        os.write(self.descriptor, keys.encode())
        return self.wait_for(until)

    def leave(self, keys="\x04"):
        os.write(self.descriptor, keys.encode())
        code = os.waitstatus_to_exitcode(os.waitpid(self.process, 0)[1])
        os.close(self.descriptor)
        return code


class Repl(CommandTest):
    def test_a_block_ends_at_a_blank_line(self):
        terminal = Terminal(self.environment)
        terminal.type("for i in 'é!':\n", until="... ")
        terminal.type("\ti * 2\n", until="... ")
        self.assertIn("'éé'\r\n'!!'", terminal.type("\n"))
        terminal.type("(_,\n", until="... ")
        self.assertIn("('!!', 2)", terminal.type("2)\n"))
        self.assertEqual(terminal.leave(), 0)

    def test_pasted_code_may_hold_blank_lines(self):
        terminal = Terminal(self.environment)
        self.assertNotIn("Error", terminal.type(PASTED + "\n", until="\n1\r\n42\r\n>>> "))
        self.assertEqual(terminal.leave("exit(5)\n"), 5)

    def test_ctrl_c_keeps_the_session(self):
        terminal = Terminal(self.environment)
        terminal.type("kept = 41\n")
        terminal.type("while True: kept == 41 and print('spin' + 'ning'); kept = 42\n\n", until="spinning")
        self.assertIn("KeyboardInterrupt", terminal.type("\x03"))
        terminal.type("(abandoned,\n", until="... ")
        self.assertIn("KeyboardInterrupt", self.interrupt_prompt(terminal))
        self.assertIn("84", terminal.type("kept * 2\n"))
        terminal.leave()

    def interrupt_prompt(self, terminal):
        while not select.select([terminal.descriptor], [], [], 0.2)[0]:
            os.write(terminal.descriptor, b"\x03")
        return terminal.wait_for(">>> ")

    def test_completion_and_help(self):
        terminal = Terminal(self.environment)
        terminal.type("import textwrap\n")
        terminal.type("help(textw\t", until="rap")
        terminal.type(".ded\t", until="ent")
        self.assertIn("dedent(text)", terminal.type(")\n"))
        self.assertRegex(terminal.type("str.isa\t", until="isascii"), "isalnum +isalpha")
        terminal.type("\x15from collec\t", until="tions")
        terminal.type(" import Ordered\t", until="Dict")
        terminal.leave("\x15\x04")

    def test_keys_move_by_words(self):
        terminal = Terminal(self.environment)
        self.assertIn("\n1230", terminal.type("10 * 23\x1b[1;5D1\n"))
        terminal.leave("quit\n")

    def test_history_outlasts_the_session(self):
        terminal = Terminal(self.environment)
        terminal.type("111 * 3\n")
        terminal.leave()
        terminal = Terminal(self.environment)
        self.assertIn("333", terminal.type("\x1b[A\n"))
        terminal.leave()

    def test_colour_only_on_a_terminal(self):
        for no_colour in ("", "1"):
            terminal = Terminal({**self.environment, "NO_COLOR": no_colour})
            self.assertEqual("\x1b[1;31mZeroDivisionError" in terminal.type("1 / 0\n"), not no_colour)
            terminal.leave()
        self.assertNotIn("\x1b", self.run_command("-c", "1 / 0", code=1).stderr)

    def test_pasted_code_may_be_indented_or_have_prompts(self):
        indented = "    x = 2\n    if x:\n        x + 1\n    else:\n        0\n    x + 2\n"
        prompted = ">>> def f():\n...     return x * 5\n...\n>>> f()\n"
        result = self.run_command("-i", input=f"{indented}{prompted}help = 7\nhelp\nexit\n1")
        self.assertEqual((result.stdout, result.stderr), ("3\n4\n10\n7\n", ""))

    def test_through_a_pipe(self):
        result = self.run_command("-i", self.write("a.tc", "x = 5"), input=f"x\n1 +\n{PASTED}'text'\nif x: x + 1")
        self.assertEqual(result.stdout, "5\n1\n42\n'text'\n6\n")
        self.assertIn("SyntaxError", result.stderr)

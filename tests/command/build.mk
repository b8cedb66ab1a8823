# The command, its REPL and an installed copy, tested from outside. These need processes and a pseudo-terminal, which
# scripts do not have, so Debian's Python drives them.

PACKAGES += python3 python3-numpy graphviz g++

.PHONY: test-command
TESTS += test-command
test-command: all
	@TENSORC=$(abspath $(BUILD)/tensorc) /usr/bin/python3 -B -m unittest discover -s tests/command

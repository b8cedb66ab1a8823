# The figures of docs/compatibility.md. These run other people's code, from clones that you make, so `make test` does not.
#
#   make conformance CLONES=path/to/mindspore                    MindSpore's own system tests
#   make programs CLONES="path/to/contrib path/to/attention"     stand-alone programs, in each mode
#   make signatures                                              names and signatures, beside an installed MindSpore
#   make paths                                                   rewrite mindspore/_compat/paths.txt, from the same
#
# OPTIONS go to the script: see its --help.

.PHONY: conformance programs signatures paths
conformance: all
	@python3 tests/compatibility/conformance.py --runner "$(abspath $(BUILD))/tensorc --device cpu test" $(OPTIONS) $(CLONES)

programs: all
	@for mode in pynative graph; do \
	    echo "$$mode:"; \
	    python3 tests/compatibility/programs.py --runner "$(abspath $(BUILD))/tensorc --device cpu --mode $$mode" \
	        $(OPTIONS) $(CLONES) || exit 1; \
	done

signatures: all $(filter $(BUILD)/%,$(MINDSPORE_PYTHON))
	@python3 tests/compatibility/compare.py --tensorc $(BUILD)/tensorc $(MINDSPORE_PYTHON) $(OPTIONS)

paths: all $(filter $(BUILD)/%,$(MINDSPORE_PYTHON))
	@python3 tests/compatibility/paths.py $(BUILD)/tensorc $(MINDSPORE_PYTHON)

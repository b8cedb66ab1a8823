# `make compare-tokenizers FILES="a/tokenizer.json ..."` checks ids and text against the `tokenizers` package of
# TOKENIZERS_PYTHON, and times both.

PACKAGES += python3-jinja2
TOKENIZERS_PYTHON ?= python3

.PHONY: compare-tokenizers
compare-tokenizers: all
	@$(TOKENIZERS_PYTHON) -B tests/text/compare.py $(BUILD)/tensorc $(FILES)

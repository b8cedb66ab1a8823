# make lint checks the whole tree. `make lint ONLY="vm/types stdlib/numpy"` checks those folders or files alone,
# and each of lint-format, lint-tidy, lint-ruff, lint-types, lint-layers and lint-targets runs one check.
#
# RUFF and MYPY may name installed programs; otherwise the pinned versions are installed under build/.
# Another fragment may add to TIDY_FLAGS, and to TIDY_SKIP the files that clang cannot parse on this machine.

PACKAGES += clang-format clang-tidy python3 python3-venv

LINT := build/lint
RUFF ?= $(LINT)/tools/bin/ruff
MYPY ?= $(LINT)/tools/bin/mypy
ONLY ?= $(wildcard lang ops vm stdlib cuda tests docs)

lint_files = $(sort $(shell find $(ONLY) -type f \( $(patsubst %,-name '*.%' -o,$(1)) -false \)))

.PHONY: lint lint-format lint-tidy lint-tidy-files lint-ruff lint-types lint-layers lint-targets
lint: lint-targets lint-layers lint-format lint-ruff lint-types lint-tidy

$(LINT)/tools/bin/ruff $(LINT)/tools/bin/mypy &: tests/lint/requirements.txt
	python3 -m venv $(LINT)/tools
	$(LINT)/tools/bin/pip install --quiet --requirement $<
	@touch $(LINT)/tools/bin/ruff $(LINT)/tools/bin/mypy

lint-layers:
	@python3 tests/lint/layers.py $(call lint_files,c h cu cuh re y def)
	@python3 -B tests/lint/imports.py $(filter stdlib/%,$(call lint_files,tc))

# The head of the Makefile names every target but those that only serve another.
INNER_TARGETS := lint-tidy-files install-for-tests without-% %-left-out
lint-targets:
	@for target in $(filter-out $(INNER_TARGETS),$(shell cat $(filter %.mk Makefile,$(MAKEFILE_LIST)) | sed -n 's/^.PHONY:\([^$$]*\).*/\1/p')); do \
	    sed '/^[^#]/q' Makefile | grep -qE " $$target([ ,;]|$$)" || { echo "The head of the Makefile lacks $$target."; failed=1; }; \
	done; test -z "$$failed"

lint-format:
	@echo $(call lint_files,c h cc cpp cu cuh) | xargs -r clang-format --dry-run --Werror

lint-ruff: $(filter $(LINT)/%,$(RUFF))
	@echo $(call lint_files,tc py pyi) | xargs -r $(RUFF) check --quiet --force-exclude
	@echo $(call lint_files,tc py pyi) | xargs -r $(RUFF) format --check --quiet --force-exclude

lint-types: $(filter $(LINT)/%,$(MYPY)) $(MODULE_LIST)
	@python3 tests/lint/check_types.py $(MYPY) $(LINT)/mirror $(MODULE_LIST) \
	    $(filter stdlib/%,$(call lint_files,tc pyi))

# The files are listed only when this check is asked for, so that no other goal pays for the search.
lint-tidy: $(GENERATED_HEADERS)
	@$(MAKE) --silent --keep-going $(if $(findstring -j,$(MAKEFLAGS)),,-j$$(nproc)) lint-tidy-files \
	    TIDY_FILES="$(filter-out $(TIDY_SKIP),$(call lint_files,c))"

lint-tidy-files: $(TIDY_FILES:%=$(LINT)/tidy/%.passed)

$(LINT)/tidy/%.passed: % .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.passed=.d) $<
	@clang-tidy --quiet $< -- $(LANGUAGE) $(TIDY_FLAGS) -w >$(@:.passed=.log) 2>&1 || { cat $(@:.passed=.log); exit 1; }
	@touch $@

-include $(TIDY_FILES:%=$(LINT)/tidy/%.d)

# `make test-packages` installs popular pure-Python packages under build/, and runs them with --no-python. It downloads,
# so it is not among TESTS. PACKAGES_PYTHON may name a Python that has them already.

PACKAGES_PYTHON ?= build/packages/bin/python

build/packages/bin/python: tests/packages/requirements.txt
	python3 -m venv --clear build/packages
	build/packages/bin/pip install --quiet --requirement $<

.PHONY: test-packages
test-packages: all $(filter build/%,$(PACKAGES_PYTHON))
	@TENSORC_PYTHON=$(PACKAGES_PYTHON) $(BUILD)/tensorc --no-python test -q tests/packages/usual_jobs.tc

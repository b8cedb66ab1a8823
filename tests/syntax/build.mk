# make test-corpus CORPUS="folder..."   compiles every .py file there, such as those of mindspore and numpy
# make bench-compiler                   shows how compile time and memory grow

.PHONY: test-corpus bench-compiler
test-corpus: all
	@$(BUILD)/tensorc tests/syntax/corpus.tc $(CORPUS)

bench-compiler: all
	@python3 tests/syntax/scaling.py $(BUILD)/tensorc

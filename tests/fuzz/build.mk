# `make fuzz` runs each fuzzer for FUZZ_SECONDS under ASan and UBSan, and `make fuzz-NAME` runs one. A finding is saved
# in build/fuzz/findings. The fuzzers need clang, which is not among PACKAGES: apt-get install clang libclang-rt-dev.

FUZZERS := compiler scripts readers bundles
FUZZ_SECONDS ?= 60
FUZZ := build/fuzz
FUZZ_SEED_readers := $(FUZZ)/fuzzers/readers -runs=0 -verbosity=0
# The length is room for the longest seed. The entropic schedule would take a quarter of the time. The VM keeps memory
# between inputs, which libFuzzer would search for a leak each time: leaks are looked for once, at the end.
FUZZ_OPTIONS_readers := -max_len=20000 -entropic=0 -detect_leaks=0
FUZZ_SEED_bundles := install -D -m 644 -t $(FUZZ)/seeds/bundles tests/formats/fixtures/*.bundle

.PHONY: fuzz $(FUZZERS:%=fuzz-%)
fuzz: $(FUZZERS:%=fuzz-%)

$(FUZZERS:%=fuzz-%): fuzz-%:
	@$(MAKE) BUILD=$(FUZZ) CC=clang SANITIZE=1 CFLAGS="-O1 -g1 -fsanitize=fuzzer-no-link" $(FUZZ)/fuzzers/$*
	@$(or $(FUZZ_SEED_$*),python3 tests/fuzz/seed.py $(FUZZ)/seeds/$*)
	@mkdir -p $(FUZZ)/corpus/$* $(FUZZ)/findings
	@ASAN_OPTIONS=allocator_may_return_null=1 $(FUZZ)/fuzzers/$* $(FUZZ)/corpus/$* $(FUZZ)/seeds/$* -verbosity=0 -print_funcs=0 \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=4096 -print_final_stats=1 -artifact_prefix=$(FUZZ)/findings/$*- \
	    $(FUZZ_OPTIONS_$*)

# Needs no clang: see damage.tc. STRIDE=1 is the long run.
.PHONY: test-damage
TESTS += test-damage
test-damage: $(BUILD)/tensorc
	@$< tests/fuzz/damage.tc $(or $(STRIDE),101)

# Clang takes minutes to optimise the interpreter's loop once it is instrumented. Its comparisons are mostly of tags and
# opcodes, and too many to trace.
$(FUZZ)/objects/vm/interpreter/interpreter.o: FILE_FLAGS += -O0 -fno-sanitize-coverage=trace-cmp
# GCC defines this by itself. Without it, the pools would hide overruns.
$(FUZZ)/objects/%.o: CPPFLAGS += -D__SANITIZE_ADDRESS__=1

$(BUILD)/fuzzers/compiler: $(LANG_OBJECTS)
$(BUILD)/fuzzers/scripts: $(LANG_OBJECTS) $(filter-out $(BUILD)/objects/vm/api/%,$(VM_OBJECTS))
$(BUILD)/fuzzers/readers $(BUILD)/fuzzers/bundles: $(BUILD)/libinternal.a
$(BUILD)/fuzzers/%: $(BUILD)/objects/tests/fuzz/%.o
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer $^ $(CORE_LIBRARIES) -o $@

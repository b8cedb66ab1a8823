# The CPU device. vector/kernels.c is built once for each instruction set and each of float32 and float64.

CPU_SETS := baseline $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),avx2 avx512)
CPU_FLAGS_baseline := -DVECTOR_BYTES=16 $(if $(IS_ARM),-ffp-contract=fast)
CPU_FLAGS_avx2 := -DVECTOR_BYTES=32 -mavx2 -mfma -mf16c -mbmi2
CPU_FLAGS_avx512 := -DVECTOR_BYTES=64 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mf16c -mbmi2
CPU_FLAGS_pairs := $(CPU_FLAGS_avx512) -mavx512bf16 -DREALS_ARE_PAIRS
CPU_FLAGS_vnni := $(CPU_FLAGS_avx512) -mavx512vnni

CPU_OBJECTS := $(BUILD)/objects/ops/cpu
CORE_OBJECTS += $(call objects_of,$(filter-out ops/cpu/vector/%,$(call sources_in,ops/cpu)))
CORE_OBJECTS += $(foreach set,$(CPU_SETS),$(CPU_OBJECTS)/vector/$(set)_32.o $(CPU_OBJECTS)/vector/$(set)_64.o)
CORE_OBJECTS += $(if $(filter avx512,$(CPU_SETS)),$(CPU_OBJECTS)/vector/bfloat16.o)
QUANTIZED_OBJECTS := $(patsubst %,$(CPU_OBJECTS)/vector/quantized_%.o,$(subst avx512,vnni,$(CPU_SETS)))
# To keep the library small, AVX-512 convolves float64 by AVX2's kernels.
PIXEL_BUILDS := $(subst avx512_64,pairs_32,$(foreach set,$(CPU_SETS),$(set)_32 $(set)_64))
PIXEL_OBJECTS := $(PIXEL_BUILDS:%=$(CPU_OBJECTS)/vector/pixels_%.o)
CORE_OBJECTS += $(QUANTIZED_OBJECTS) $(PIXEL_OBJECTS)

CPU_MATH := -fno-math-errno -fno-trapping-math
$(CPU_OBJECTS)/loops/%.o: FILE_FLAGS := $(CPU_MATH) -ffp-contract=off -ftree-vectorize -Wno-unknown-pragmas
$(CPU_OBJECTS)/kernels/%.o: FILE_FLAGS := $(CPU_MATH)
$(CPU_OBJECTS)/kernels/random.o $(CPU_OBJECTS)/kernels/paired.o: FILE_FLAGS := $(CPU_MATH) -ftree-vectorize

# Checking every register's worth of the unrolled kernels would triple the whole build, so only their memory is checked.
ifdef SANITIZE
$(CPU_OBJECTS)/vector/%.o: FILE_FLAGS := -fno-sanitize=undefined -fno-sanitize-address-use-after-scope \
    $(if $(findstring clang,$(CC)),,--param asan-stack=0)
endif

$(CPU_OBJECTS)/vector/%.o: ops/cpu/vector/kernels.c
	@mkdir -p $(@D)
	@echo "  CC    $< ($*)"
	@$(COMPILE) $(CPU_MATH) -fno-strict-aliasing -Wno-psabi $(CPU_FLAGS_$(firstword $(subst _, ,$*))) \
	    -DREAL_BITS=$(lastword $(subst _, ,$*)) -DVECTOR_TABLE=vector_$* -c $< -o $@

$(CPU_OBJECTS)/vector/bfloat16.o: ops/cpu/vector/bfloat16.c
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(COMPILE) $(CPU_MATH) -fno-strict-aliasing $(CPU_FLAGS_avx512) -mavx512bf16 -DREAL_BITS=32 -c $< -o $@

$(QUANTIZED_OBJECTS): $(CPU_OBJECTS)/vector/quantized_%.o: ops/cpu/vector/quantized.c
	@mkdir -p $(@D)
	@echo "  CC    $< ($*)"
	@$(COMPILE) $(CPU_MATH) -fno-strict-aliasing -ftree-vectorize $(CPU_FLAGS_$*) -DQUANTIZED_TABLE=quantized_$* -c $< -o $@

$(PIXEL_OBJECTS): $(CPU_OBJECTS)/vector/pixels_%.o: ops/cpu/vector/pixel_kernels.c
	@mkdir -p $(@D)
	@echo "  CC    $< ($*)"
	@$(COMPILE) $(CPU_MATH) -fno-strict-aliasing -Wno-psabi $(CPU_FLAGS_$(firstword $(subst _, ,$*))) \
	    -DREAL_BITS=$(lastword $(subst _, ,$*)) -DPIXEL_TABLE=pixels_$* $(if $(filter baseline_%,$*),,-mprfchw) \
	    -c $< -o $@

# It needs the flags above. All but a few lines of it are checked as part of kernels.c.
TIDY_SKIP += ops/cpu/vector/bfloat16.c

PACKAGES += libsleef3

# Where there is no AVX-512, or with WIDE=1, the unit tests run its width on AVX2. That is slow to compile.
WIDE ?= $(if $(SANITIZE)$(shell grep -m1 -o avx512bw /proc/cpuinfo),,$(filter avx2,$(CPU_SETS)))
ifneq ($(WIDE),)
CPU_FLAGS_wide := -DVECTOR_BYTES=64 -mavx2 -mfma -O1 -g0
$(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/cpu/test_*.c)): $(CPU_OBJECTS)/vector/wide_32.o $(CPU_OBJECTS)/vector/wide_64.o
endif

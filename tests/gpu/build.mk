# The CUDA device's tests.
#
#   make test-cuda       a sample on the emulator, then the real NVRTC on some of its kernels; part of `make test`
#   make test-nccl       the distributed tests on the emulator; also part of it
#   make test-cuda-full  all of gpu-check on the emulator, then the real NVRTC on every kernel
#   make gpu-check       on a real GPU; STAGE=... picks stages, and EMULATE=1 rehearses them on the emulator
#   make dist            a relocatable tarball, in which gpu-check runs too; there, REBUILD=1 builds it afresh

GPU_COMPARE := $(BUILD)/gpu-compare
GPU_COMPILE := $(BUILD)/gpu-compile

$(GPU_COMPARE): $(call objects_of,$(call sources_in,tests/gpu/compare)) $(BUILD)/libinternal.a
	@echo "  LINK  $@"
	@$(LINK) $^ $(CORE_LIBRARIES) -o $@

$(call objects_of,tests/gpu/compile.c): FILE_FLAGS = $(CUDA_FLAGS)
$(GPU_COMPILE): $(call objects_of,tests/gpu/compile.c cuda/runtime/compiler.c cuda/runtime/libraries.c $(call sources_in,lang/base))
	@echo "  LINK  $@"
	@$(LINK) $^ -ldl -o $@

# The real cuDNN, on a driver that only pretends to load kernels, plans the graphs in a cache that the emulator has filled.
GPU_PLAN := $(BUILD)/gpu-plan
NO_DEVICE := $(BUILD)/no-device
DRIVER_STUB := $(firstword $(wildcard $(addsuffix /stubs/libcuda.so,$(CUDA_ROOT)/lib64 $(CUDA_ROOT)/lib/*-linux-gnu)))
ifneq ($(and $(CUDNN_HEADER),$(DRIVER_STUB)),)
PLAN_PROGRAMS := $(GPU_PLAN) $(NO_DEVICE)/libcuda.so.1
plan_for_real = LD_LIBRARY_PATH=$(NO_DEVICE)$(LD_LIBRARY_PATH:%=:%) $(GPU_PLAN) $(1) tests/gpu/cudnn/sm90.json \
    $$(grep -l 'multiprocessors: plan of graph' $(2)/*.kernel)
else
plan_for_real = echo "Skipped planning by the real cuDNN: its header, or the toolkit's stub of the driver, was not found."
endif

$(call objects_of,tests/gpu/cudnn/plan.c): FILE_FLAGS = $(CUDA_FLAGS)
$(GPU_PLAN): $(call objects_of,tests/gpu/cudnn/plan.c cuda/cudnn/planner.c cuda/runtime/libraries.c $(call sources_in,lang/base))
	@echo "  LINK  $@"
	@$(LINK) $^ -ldl -o $@

$(NO_DEVICE)/libcuda.so.1: tests/gpu/cudnn/driver.c
	@mkdir -p $(@D)
	@nm -D --defined-only --format=just-symbols $(DRIVER_STUB) | \
	    sed -n 's/^cu.*/__attribute__((weak)) int &(void) { return 34; }/p' >$(@D)/failing.c
	@$(CC) -shared -fPIC $< $(@D)/failing.c -o $@

TIDY_SKIP += $(if $(CUDA_RELEASE),,tests/gpu/compile.c tests/gpu/cudnn/plan.c)
GPU_PROGRAMS := $(BUILD)/tensorc $(CUDA_PLUGIN) $(GPU_COMPARE)
# Kernels are kept under their hashes, so a pattern picks a fair sample.
compile_for_real = find $(EMULATOR)/sources -name '$(1).cu' | xargs -n 10 -P $$(nproc) $(GPU_COMPILE) && \
    echo "NVRTC compiled $$(find $(EMULATOR)/sources -name '$(1).cu' | wc -l) kernels for sm_80 and sm_90"

.PHONY: test-cuda test-nccl test-cuda-full gpu-check dist
TESTS += test-cuda
ifdef CUDA_RELEASE
test-cuda: $(GPU_PROGRAMS) $(GPU_COMPILE) $(PLAN_PROGRAMS) $(BUILD)/tests/unit/vm/test_host_tensors emulator
	@LD_LIBRARY_PATH=$(BUILD) $(BUILD)/emulate $(BUILD)/tests/unit/vm/test_host_tensors gpu
	@$(GPU_COMPARE) --list | xargs -n 1 -P $$(nproc) $(BUILD)/emulate $(GPU_COMPARE)
	@tests/gpu/environment $(BUILD)
	@TENSORC_CHECK_LEAKS=1 $(BUILD)/emulate $(BUILD)/tensorc --device gpu test -q tests/gpu/device.tc tests/gpu/fusion.tc tests/gpu/libraries.tc
	@$(BUILD)/emulate $(BUILD)/tensorc test -q tests/gpu/pytorch.tc
	@TENSORC_CUDA_DISABLE=thresholds $(BUILD)/emulate $(BUILD)/tensorc --device gpu test -q tests/gpu/cudnn.tc
	@tests/gpu/symbols $(EMULATOR)/libcuda.so.1 $(CUDA_ROOT)
	@$(GPU_COMPILE) tests/gpu/spilling.cu
	@$(call compile_for_real,*0)
	@$(call plan_for_real,,$(EMULATOR)/cache)

ifneq ($(and $(MPI_PACKAGE),$(NCCL_HEADER)),)
TESTS += test-nccl
endif
test-nccl: all emulator
	@$(BUILD)/emulate tests/distributed/run $(BUILD)/tensorc --device gpu
else
test-cuda:
	@echo "Skipped the CUDA tests: $(CUDA_ABSENT)."
endif

test-cuda-full: $(GPU_COMPILE) $(PLAN_PROGRAMS)
	@$(MAKE) gpu-check EMULATE=1
	@$(call compile_for_real,*)
	@$(call plan_for_real,--all,$(EMULATOR)/cache)

dist: all $(STANDALONE) $(STUBS) $(GPU_COMPARE) $(if $(CUDA_RELEASE),emulator)
	+@CC="$(CC)" tests/gpu/dist $(BUILD) $(BUILD)/tensorc-$(VERSION).tar.gz

# In the tarball, its own programs are used if they run on this machine.
CHECKED := $(BUILD)
ifneq ($(wildcard lib/tensorc),)
export CPATH := $(abspath lib/tensorc/include)$(CPATH:%=:%)
export LIBRARY_PATH := $(abspath lib/tensorc)$(LIBRARY_PATH:%=:%)
export LD_LIBRARY_PATH := $(abspath lib/tensorc)$(LD_LIBRARY_PATH:%=:%)
PREBUILT_RUNS := $(shell bin/tensorc -c 'print(1)' 2>/dev/null)
CHECKED := $(if $(REBUILD),$(BUILD),$(if $(PREBUILT_RUNS),bin,$(BUILD)))
endif

gpu-check:
ifeq ($(CHECKED),$(BUILD))
	$(if $(CUDA_RELEASE),,$(error Cannot build the CUDA plug-in: $(CUDA_ABSENT)))
	@$(MAKE) $(if $(findstring -j,$(MAKEFLAGS)),,-j$$(nproc)) $(GPU_PROGRAMS) $(if $(EMULATE),emulator)
endif
	@$(if $(EMULATE),$(CHECKED)/emulate) tests/gpu/check $(CHECKED) $(BUILD)/gpu-check $(STAGE)

# It needs no GPU, and a few seconds.
TRAFFIC_WORKLOADS ?= gpt-train resnet-train mobilenet-train encoder-infer llama-decode
.PHONY: bench-traffic
bench-traffic: $(BUILD)/tensorc emulator
	@for workload in $(TRAFFIC_WORKLOADS); do TENSORC_EMULATOR_DRY=1 $(BUILD)/emulate $(BUILD)/tensorc --device gpu \
	    tests/models/traffic.py $$workload graph gpu bfloat16 || exit; done

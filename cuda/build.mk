# The CUDA plug-in. It needs the toolkit's headers to build, and loads the driver and the libraries as it runs.

CUDA_PLACES := $(CUDA_HOME) $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc))) /usr/local/cuda /usr
CUDA_ROOT := $(patsubst %/include/cublasLt.h,%,$(firstword $(wildcard $(CUDA_PLACES:%=%/include/cublasLt.h))))
CUDA_RELEASE := $(if $(wildcard $(CUDA_ROOT)/include/nvrtc.h),$(shell \
    awk '$$2 == "CUDA_VERSION" && $$3 >= 12030 { print $$3; exit }' $(CUDA_ROOT)/include/cuda.h))
CUDA_FLAGS := $(if $(filter-out /usr,$(CUDA_ROOT)),-isystem $(CUDA_ROOT)/include)
CUDA_ABSENT := the headers of the CUDA Toolkit 12.3 or later were not found (set CUDA_HOME)

CUDA_PLUGIN := $(BUILD)/libtensorc-cuda.so
CUDA_OBJECTS := $(call objects_of,$(call sources_in,cuda))
KERNEL_HEADERS := $(sort $(wildcard cuda/kernels/* ops/device/formulas.h ops/device/formulas/*.h))
KERNEL_LIST := $(BUILD)/generated/cuda/kernel_headers.h

ifdef CUDA_RELEASE
PRODUCTS += $(CUDA_PLUGIN)
GENERATED_HEADERS += $(KERNEL_LIST)
TIDY_FLAGS += $(CUDA_FLAGS)
else
PRODUCTS += cuda-left-out
TIDY_SKIP += cuda/%
endif

.PHONY: cuda-left-out
cuda-left-out:
	@echo "Left out the CUDA plug-in: $(CUDA_ABSENT)."

# The assembler reads the kernels' text, unseen by a compiler cache, so each one's checksum is part of its symbol.
$(KERNEL_LIST): $(KERNEL_HEADERS)
	@mkdir -p $(@D)
	@cksum $^ | awk '{ printf "HEADER(kernel_header_%d_%s, \"%s\")\n", NR, $$1, $$3 }' >$@

$(CUDA_OBJECTS): FILE_FLAGS = $(CUDA_FLAGS)

$(CUDA_PLUGIN): $(CUDA_OBJECTS) $(call objects_of,ops/device/group.c $(call sources_in,lang/base))
	@echo "  LINK  $@"
	@$(LINK) -shared $^ -ldl -lpthread -o $@

# The CUDA device's tests.

GPU_COMPARE := $(BUILD)/gpu-compare
GPU_COMPILE := $(BUILD)/gpu-compile

$(GPU_COMPARE): $(call objects_of,$(call sources_in,tests/gpu/compare)) $(BUILD)/libinternal.a
	@echo "  LINK  $@"
	@$(LINK) $^ $(CORE_LIBRARIES) -o $@

$(call objects_of,tests/gpu/compile.c): FILE_FLAGS = $(CUDA_FLAGS)
$(GPU_COMPILE): $(call objects_of,tests/gpu/compile.c cuda/runtime/compiler.c cuda/runtime/libraries.c $(call sources_in,lang/base))
	@echo "  LINK  $@"
	@$(LINK) $^ -ldl -o $@

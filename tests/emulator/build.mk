# The CUDA emulator. `make emulator` builds it, and then `build/emulate COMMAND...` runs any command on it.

EMULATOR := $(BUILD)/emulator
NCCL_HEADER := $(firstword $(wildcard $(CUDA_ROOT)/include/nccl.h /usr/include/nccl.h))
CUDNN_HEADER := $(firstword $(wildcard $(addsuffix /cudnn_graph.h,$(CUDA_ROOT)/include /usr/include /usr/include/*-linux-gnu)))
EMULATOR_LEFT_OUT := $(if $(NCCL_HEADER),,tests/emulator/library/nccl.c) \
    $(if $(CUDNN_HEADER),,$(wildcard tests/emulator/library/cudnn*.c))
EMULATOR_LEFT_OUT += $(if $(wildcard $(CUDA_ROOT)/include/cufft.h),,tests/emulator/library/fft.c)
EMULATOR_LEFT_OUT += $(if $(wildcard $(CUDA_ROOT)/include/cusolverDn.h),,tests/emulator/library/solver.c)
EMULATOR_OBJECTS := $(call objects_of,$(filter-out $(EMULATOR_LEFT_OUT),$(call sources_in,tests/emulator/library)))
TIDY_SKIP += $(EMULATOR_LEFT_OUT)
EMULATOR_TEXT := $(BUILD)/generated/tests/emulator/device_text.h

.PHONY: emulator
ifdef CUDA_RELEASE
GENERATED_HEADERS += $(EMULATOR_TEXT)
emulator: $(BUILD)/emulate
else
TIDY_SKIP += tests/emulator/%
emulator:
	$(error Cannot build the CUDA emulator: $(CUDA_ABSENT))
endif

$(EMULATOR_TEXT): tests/emulator/library/device.cuh
	@mkdir -p $(@D)
	@{ od -An -v -tu1 $< | sed 's/[0-9]\+/&,/g'; echo 0; } >$@

# The sanitizers cannot follow its changes of stack.
$(EMULATOR_OBJECTS) $(EMULATOR)/libcuda.so.1: private SANITIZERS :=
$(EMULATOR_OBJECTS): FILE_FLAGS = $(CUDA_FLAGS) -O2 -ftree-vectorize -fvect-cost-model=dynamic -fcf-protection=none

$(EMULATOR)/libcuda.so.1: $(EMULATOR_OBJECTS)
	@echo "  LINK  $@"
	@rm -rf $(@D) && mkdir -p $(@D)
	@$(LINK) -shared $^ -Wl,--no-as-needed -lm -ldl -lpthread -o $@
	@for name in nvrtc cublasLt; do ln -s $(@F) $(@D)/lib$$name.so.$$(($(CUDA_RELEASE) / 1000)); done
	@for name in cufft cusolver; do ln -s $(@F) $(@D)/lib$$name.so.$$(($(CUDA_RELEASE) / 1000 - 1)); done
	@for name in libnccl.so.2 libcudnn.so.9; do ln -s $(@F) $(@D)/$$name; done

# The kernels of an earlier emulator or plug-in are dropped.
$(BUILD)/emulate: tests/emulator/emulate $(EMULATOR)/libcuda.so.1 $(CUDA_PLUGIN)
	@rm -rf $(EMULATOR)/cache $(EMULATOR)/sources && mkdir $(EMULATOR)/sources
	@install $< $@

# The LAPACK plug-in is built where the single-threaded OpenBLAS is found. That is linked in, and not loaded, so that
# session.c can stand in for its allocator.

PACKAGES += libopenblas-serial-dev

LAPACK_PLUGIN := $(BUILD)/libtensorc-lapack.so
OPENBLAS_ARCHIVE ?= $(wildcard /usr/lib/$(shell $(CC) -print-multiarch)/openblas-serial/libopenblas.a)
PRODUCTS += $(if $(OPENBLAS_ARCHIVE),$(LAPACK_PLUGIN),without-lapack)

# Whatever runs the command may need it.
BUILT_LAPACK_PLUGIN := $(if $(OPENBLAS_ARCHIVE),$(LAPACK_PLUGIN))
$(BUILD)/tensorc: | $(BUILT_LAPACK_PLUGIN)

.PHONY: without-lapack
without-lapack:
	@echo "  The LAPACK plug-in is left out: no OpenBLAS was found. Debian has it in libopenblas-serial-dev."

$(LAPACK_PLUGIN): $(call objects_of,$(call sources_in,ops/lapack))
	@echo "  LINK  $@"
	@$(LINK) -shared -s -Wl,-soname,$(@F),--exclude-libs,ALL $(FIND_CARRIED) \
	    $(foreach name,blas_memory_alloc blas_memory_free malloc xerbla_,-Wl,--wrap=$(name)) \
	    $^ $(OPENBLAS_ARCHIVE) -l:libgfortran.so.5 -lm -o $@

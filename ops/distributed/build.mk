# The MPI plug-in is built where pkg-config knows of an MPI.

CORE_OBJECTS += $(call objects_of,ops/distributed/process_group.c)
PACKAGES += libopenmpi-dev openmpi-bin

MPI_PLUGIN := $(BUILD)/libtensorc-mpi.so
MPI_PACKAGE ?= $(firstword $(foreach name,mpi-c ompi-c mpich,$(shell pkg-config --exists $(name) 2>/dev/null && echo $(name))))
ifneq ($(MPI_PACKAGE),)
MPI_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(MPI_PACKAGE)))
PRODUCTS += $(MPI_PLUGIN)
TIDY_FLAGS += $(MPI_FLAGS)
else
PRODUCTS += without-mpi
TIDY_SKIP += ops/distributed/mpi.c
endif

.PHONY: without-mpi
without-mpi:
	@echo "  The MPI plug-in is left out: pkg-config knows no MPI. Debian has one in libopenmpi-dev."

$(call objects_of,ops/distributed/mpi.c): FILE_FLAGS := $(MPI_FLAGS)
$(MPI_PLUGIN): $(call objects_of,ops/distributed/mpi.c lang/base/error.c)
	@echo "  LINK  $@"
	@$(LINK) -shared -Wl,-soname,$(@F) $^ -lpthread $$(pkg-config --libs $(MPI_PACKAGE)) -o $@

VM_OBJECTS := $(call objects_of,$(filter-out vm/cli/% vm/standalone/%,$(call sources_in,vm)))
CORE_OBJECTS += $(VM_OBJECTS)

# Values are written a word at a time, and a vector load of one that was just written stalls. GCC would also merge the
# jumps that end the interpreter's steps, which are predicted better apart.
$(VM_OBJECTS): FILE_FLAGS += -fno-tree-slp-vectorize
ifeq ($(findstring clang,$(shell $(CC) --version)),)
$(call objects_of,vm/interpreter/interpreter.c): FILE_FLAGS += -fno-crossjumping -fno-gcse
endif

include $(wildcard vm/*/build.mk)

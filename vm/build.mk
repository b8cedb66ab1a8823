VM_OBJECTS := $(call objects_of,$(filter-out vm/cli/%,$(call sources_in,vm)))
CORE_OBJECTS += $(VM_OBJECTS)

include $(wildcard vm/*/build.mk)

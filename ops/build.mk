# A sub-folder with a build.mk of its own says how its files are compiled, and adds them to CORE_OBJECTS.

OPS_FRAGMENTS := $(wildcard ops/*/build.mk)
CORE_OBJECTS += $(call objects_of,$(filter-out $(OPS_FRAGMENTS:build.mk=%),$(call sources_in,ops)))

include $(OPS_FRAGMENTS)

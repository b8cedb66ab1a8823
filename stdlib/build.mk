# Every C file under stdlib/ is part of the library, but for the build's own tool in stdlib/embed.
STDLIB_SOURCES := $(filter-out stdlib/embed/%,$(call sources_in,stdlib))
CORE_OBJECTS += $(call objects_of,$(STDLIB_SOURCES))

include $(wildcard stdlib/*/build.mk)

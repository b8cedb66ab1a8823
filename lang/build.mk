LANG_OBJECTS := $(call objects_of,$(call sources_in,lang))
CORE_OBJECTS += $(LANG_OBJECTS)

# Every C file under stdlib/ is part of the library, and every .tc file is compiled and embedded in it. The bridge
# to CPython is the exception: but for its loader, it is a plug-in.
# A native module is found by its definition: a line that starts `const ModuleSpec NAME =`.

EMBED_SOURCES := $(addprefix stdlib/embed/,embed.c names.c units.c)
IMPORT_PATHS := $(BUILD)/generated/stdlib/paths.txt
STDLIB_SOURCES := $(filter-out $(EMBED_SOURCES) stdlib/_bridge/plugin.c,$(call sources_in,stdlib))
STDLIB_SCRIPTS := $(filter-out stdlib/_bridge/%,$(sort $(shell find stdlib -name '*.tc')))
CORE_OBJECTS += $(call objects_of,$(STDLIB_SOURCES))

MODULE_LIST := $(BUILD)/generated/stdlib/modules.def
MODULE_IMAGES := $(BUILD)/generated/stdlib/images.bin

# A cross build names one that runs on this machine.
EMBED ?= $(BUILD)/embed
$(BUILD)/embed: $(call objects_of,$(EMBED_SOURCES)) $(LANG_OBJECTS)
	@$(LINK) $^ -lutf8proc -o $@

$(IMPORT_PATHS): stdlib/mindspore/_compat/paths.txt stdlib/torch/paths.txt
	@mkdir -p $(@D)
	@cat $^ >$@

# The folders are prerequisites so that a deleted module is noticed.
$(MODULE_LIST) $(MODULE_IMAGES) &: $(EMBED) $(STDLIB_SCRIPTS) $(STDLIB_SOURCES) $(IMPORT_PATHS) \
                                   $(shell find stdlib -type d)
	@mkdir -p $(@D)
	@echo "  EMBED stdlib"
	@$(EMBED) $(MODULE_IMAGES) $(IMPORT_PATHS) $(STDLIB_SCRIPTS) >$(MODULE_LIST)
	@sed -n 's/^const ModuleSpec \([a-z0-9_]*\) =.*/NATIVE_MODULE(\1)/p' $(STDLIB_SOURCES) >>$(MODULE_LIST)

$(call objects_of,stdlib/embed/library.c): $(MODULE_LIST) $(MODULE_IMAGES)
$(call objects_of,stdlib/embed/library.c): private FILE_FLAGS := -DLIBRARY_IMAGES='"$(MODULE_IMAGES)"'
TIDY_FLAGS += -DLIBRARY_IMAGES='""'
lint-tidy: $(MODULE_LIST)

include $(wildcard stdlib/*/build.mk)

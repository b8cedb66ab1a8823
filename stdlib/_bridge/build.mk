# The plug-in that loads the user's CPython. Building it needs no Python. It holds the scripts of this folder as text.

PYTHON_PLUGIN := $(BUILD)/libtensorc-python.so
PRODUCTS += $(PYTHON_PLUGIN)
$(BUILD)/tensorc: | $(PYTHON_PLUGIN)

$(call objects_of,stdlib/_bridge/plugin.c): $(wildcard stdlib/_bridge/*.tc)

$(PYTHON_PLUGIN): $(call objects_of,stdlib/_bridge/plugin.c)
	@echo "  LINK  $@"
	@$(LINK) -shared -Wl,-soname,$(@F) $^ -ldl -o $@

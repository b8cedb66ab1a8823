# The two libraries, and `make install`. Only the public header's symbols are visible in either library.

VERSION := $(shell sed -n 's/^.define TC_VERSION "\(.*\)"/\1/p' vm/include/tensorc.h)
SONAME := libtensorc.so.$(firstword $(subst ., ,$(VERSION)))

PRODUCTS += $(BUILD)/libtensorc.so $(BUILD)/libtensorc.a

# Packed relocations save 150 KB, and glibc reads them from 2.36 on. The command does without, since bundles carry it.
GLIBC_MINOR := $(word 3,$(subst ., ,$(shell getconf GNU_LIBC_VERSION 2>/dev/null)))
PACK_RELOCATIONS := $(shell [ 0$(GLIBC_MINOR) -ge 36 ] && $(CC) -dumpmachine | grep -q x86_64 && echo -z pack-relative-relocs)

# The distribution's static archives are not built for shared libraries, so this one takes their shared twins.
SHARED_LIBRARIES = $(patsubst -l:lib%.a,-l%,$(CORE_LIBRARIES))

# `make dist` puts the libraries that tensorc needs in lib/tensorc. Unlike a RUNPATH, an RPATH serves theirs in turn too.
FIND_CARRIED = -Wl,--disable-new-dtags -Wl,-rpath,'$$ORIGIN/../lib/tensorc'

$(BUILD)/libtensorc.so: $(BUILD)/libinternal.a vm/api/exports.map
	@echo "  LINK  $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,--version-script=vm/api/exports.map $(FIND_CARRIED) $(PACK_RELOCATIONS) \
	    -Wl,--whole-archive $< -Wl,--no-whole-archive $(SHARED_LIBRARIES) -o $@
	@ln -sf libtensorc.so $(BUILD)/$(SONAME)

archive_public_symbols = $(OBJCOPY) --wildcard --keep-global-symbol='tc_*' $(1) && rm -f $@ && $(AR) rcs $@ $(1)

$(BUILD)/libtensorc.a: $(BUILD)/libinternal.a
	@echo "  LINK  $@"
	@$(LD) -r --whole-archive $< -o $(BUILD)/objects/tensorc.o
	@$(call archive_public_symbols,$(BUILD)/objects/tensorc.o)

STUBS := $(BUILD)/stubs
$(STUBS): $(BUILD)/generated/stdlib/modules.def $(shell find stdlib -name '*.pyi') tests/lint/stubs.py
	@echo "  STUBS $@"
	@rm -rf $@ $@.draft && mkdir $@.draft
	@if command -v python3 >/dev/null; then python3 -B tests/lint/stubs.py $@.draft $<; \
	    else echo "  The type stubs are left out: writing them needs python3."; fi
	@mv $@.draft $@

.PHONY: install uninstall
INSTALLED = $(DESTDIR)$(PREFIX)

FILL_IN = sed -e 's|@VERSION@|$(VERSION)|' -e 's|@SONAME@|$(SONAME)|' -e 's|@LIBRARIES@|$(SHARED_LIBRARIES)|'

install: all $(BUILD)/libtensorc-standalone.a $(STUBS)
	install -d "$(INSTALLED)"/bin "$(INSTALLED)"/include "$(INSTALLED)"/lib/pkgconfig "$(INSTALLED)"/share/man/man1 \
	    "$(INSTALLED)"/lib/cmake/tensorc "$(INSTALLED)"/share/tensorc
	install -s $(BUILD)/tensorc "$(INSTALLED)"/bin
	install -s $(BUILD)/libtensorc.so "$(INSTALLED)"/lib/libtensorc.so.$(VERSION)
	ln -sf libtensorc.so.$(VERSION) "$(INSTALLED)"/lib/$(SONAME)
	ln -sf $(SONAME) "$(INSTALLED)"/lib/libtensorc.so
	for plugin in $(BUILD)/libtensorc-*.so; do test ! -f $$plugin || install -s $$plugin "$(INSTALLED)"/lib; done
	install -m 644 $(BUILD)/libtensorc.a $(BUILD)/libtensorc-standalone.a "$(INSTALLED)"/lib
	install -m 644 vm/include/tensorc.h "$(INSTALLED)"/include
	install -m 644 docs/tensorc.1 "$(INSTALLED)"/share/man/man1
	install -D -m 644 -t "$(INSTALLED)"/share/doc/tensorc docs/*.md
	install -D -m 644 -t "$(INSTALLED)"/share/doc/tensorc/examples docs/examples/*.*
	rm -rf "$(INSTALLED)"/share/tensorc/stubs && cp -r $(STUBS) "$(INSTALLED)"/share/tensorc/stubs
	for name in tensorc.pc tensorc-standalone.pc; do $(FILL_IN) vm/api/$$name.in >"$(INSTALLED)"/lib/pkgconfig/$$name; done
	for name in tensorc-config.cmake tensorc-config-version.cmake; do \
	    $(FILL_IN) vm/api/$$name.in >"$(INSTALLED)"/lib/cmake/tensorc/$$name; done

uninstall:
	cd "$(INSTALLED)" && rm -rf bin/tensorc include/tensorc.h lib/libtensorc.* lib/libtensorc-*.so \
	    lib/libtensorc-standalone.a lib/pkgconfig/tensorc.pc lib/pkgconfig/tensorc-standalone.pc lib/cmake/tensorc \
	    share/tensorc share/man/man1/tensorc.1 share/doc/tensorc

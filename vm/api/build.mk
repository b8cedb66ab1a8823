# The two libraries, and `make install`. Only the public header's symbols are visible in either library.

VERSION := $(shell sed -n 's/^.define TC_VERSION "\(.*\)"/\1/p' vm/include/tensorc.h)
SONAME := libtensorc.so.$(firstword $(subst ., ,$(VERSION)))

PRODUCTS += $(BUILD)/libtensorc.so $(BUILD)/libtensorc.a

# The distribution's static archives are not built for shared libraries, so this one takes their shared twins.
SHARED_LIBRARIES = $(patsubst -l:lib%.a,-l%,$(CORE_LIBRARIES))

# `make dist` puts the libraries that tensorc needs in lib/tensorc. Unlike a RUNPATH, an RPATH serves theirs in turn too.
FIND_CARRIED = -Wl,--disable-new-dtags -Wl,-rpath,'$$ORIGIN/../lib/tensorc'

$(BUILD)/libtensorc.so: $(BUILD)/libinternal.a vm/api/exports.map
	@echo "  LINK  $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,--version-script=vm/api/exports.map $(FIND_CARRIED) \
	    -Wl,--whole-archive $< -Wl,--no-whole-archive $(SHARED_LIBRARIES) -o $@
	@ln -sf libtensorc.so $(BUILD)/$(SONAME)

$(BUILD)/libtensorc.a: $(BUILD)/libinternal.a
	@echo "  LINK  $@"
	@$(LD) -r --whole-archive $< -o $(BUILD)/objects/tensorc.o
	@objcopy --wildcard --keep-global-symbol='tc_*' $(BUILD)/objects/tensorc.o
	@rm -f $@
	@$(AR) rcs $@ $(BUILD)/objects/tensorc.o

.PHONY: install uninstall
INSTALLED = $(DESTDIR)$(PREFIX)

install: all
	install -d "$(INSTALLED)"/bin "$(INSTALLED)"/include "$(INSTALLED)"/lib/pkgconfig "$(INSTALLED)"/share/man/man1
	install -s $(BUILD)/tensorc "$(INSTALLED)"/bin
	install -s $(BUILD)/libtensorc.so "$(INSTALLED)"/lib/libtensorc.so.$(VERSION)
	ln -sf libtensorc.so.$(VERSION) "$(INSTALLED)"/lib/$(SONAME)
	ln -sf $(SONAME) "$(INSTALLED)"/lib/libtensorc.so
	for plugin in $(BUILD)/libtensorc-*.so; do test ! -f $$plugin || install -s $$plugin "$(INSTALLED)"/lib; done
	install -m 644 $(BUILD)/libtensorc.a "$(INSTALLED)"/lib
	install -m 644 vm/include/tensorc.h "$(INSTALLED)"/include
	install -m 644 docs/tensorc.1 "$(INSTALLED)"/share/man/man1
	install -D -m 644 -t "$(INSTALLED)"/share/doc/tensorc docs/*.md
	install -D -m 644 -t "$(INSTALLED)"/share/doc/tensorc/examples docs/examples/*.*
	sed -e 's|@VERSION@|$(VERSION)|' -e 's|@LIBRARIES@|$(SHARED_LIBRARIES)|' vm/api/tensorc.pc.in \
	    >"$(INSTALLED)"/lib/pkgconfig/tensorc.pc

uninstall:
	cd "$(INSTALLED)" && rm -rf bin/tensorc include/tensorc.h lib/libtensorc.* lib/libtensorc-*.so \
	    lib/pkgconfig/tensorc.pc share/man/man1/tensorc.1 share/doc/tensorc

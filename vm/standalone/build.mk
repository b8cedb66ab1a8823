# libtensorc-standalone.a has the libraries that tensorc would load inside it, and needs only the C library.
# `make install` builds it. A library whose archive this machine lacks is left out.

STANDALONE := $(BUILD)/libtensorc-standalone.a
LINKED_LIST := $(BUILD)/generated/vm/linked.def
archives_of = $(filter /%,$(foreach name,$(1),$(shell $(CC) -print-file-name=lib$(name).a)))
LINKED_ARCHIVES = $(call archives_of,pcre2-8 pcre2-32 png16 turbojpeg sqlite3 z bz2 lzma crypto)

# A function is listed if an archive defines it and a native module has its name as a string.
$(LINKED_LIST): $(call objects_of,$(shell grep -rl --include='*.c' library_load stdlib)) vm/standalone/build.mk
	@mkdir -p $(@D)
	@for object in $(filter %.o,$^); do readelf $$(readelf -SW $$object | grep -o '\.rodata[^ ]*\.str[^ ]*' | sed 's/^/-p /') $$object; done | \
	    sed -n 's/^ *\[ *[0-9a-f]*\]  //p' >$@.words
	@{ printf 'LINKED_LIBRARY("%s")\n' $(basename $(notdir $(LINKED_ARCHIVES))); \
	    nm --defined-only $(LINKED_ARCHIVES) 2>/dev/null | sed -n 's/.* T //p' | grep -Fxf $@.words | sort -u | \
	    sed 's/.*/LINKED_FUNCTION(&)/'; } >$@

$(call objects_of,vm/standalone/linked.c): $(LINKED_LIST)
TIDY_SKIP += vm/standalone/linked.c

$(STANDALONE): $(BUILD)/libinternal.a $(call objects_of,vm/standalone/linked.c)
	@echo "  LINK  $@"
	@$(LD) -r -d -S --gc-sections $$(grep -o '\btc_[a-z_]*(' vm/include/tensorc.h | sed 's/\(.*\)(/-u \1/') \
	    $(addprefix --wrap=,dlopen dlsym dlerror getaddrinfo gethostbyname) $(word 2,$^) \
	    --whole-archive $< --no-whole-archive \
	    $(LINKED_ARCHIVES) $(call archives_of,tommath utf8proc) -o $(BUILD)/objects/tensorc-standalone.o
	@$(call archive_public_symbols,$(BUILD)/objects/tensorc-standalone.o)

PACKAGES += re2c lemon libutf8proc-dev

SYNTAX := $(BUILD)/generated/lang/syntax

LANG_OBJECTS := $(call objects_of,$(call sources_in,lang) $(SYNTAX)/lexer.c $(SYNTAX)/grammar.c)
CORE_OBJECTS += $(LANG_OBJECTS)
GENERATED_HEADERS += $(SYNTAX)/grammar.h

$(SYNTAX)/lexer.c: lang/syntax/lexer.re
	@mkdir -p $(@D)
	@re2c -W -Werror -Wno-match-empty-string --no-generation-date $< -o $@

# lemon fails on a conflict. It leaves a header alone if that would not change.
$(SYNTAX)/grammar.c $(SYNTAX)/grammar.h &: lang/syntax/grammar.y
	@mkdir -p $(@D)
	@lemon -d$(@D) $<
	@touch $(SYNTAX)/grammar.h

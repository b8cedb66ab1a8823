PACKAGES += libtommath-dev libutf8proc-dev
CORE_LIBRARIES := -l:libtommath.a -l:libutf8proc.a $(CORE_LIBRARIES)

# These are loaded when a script first needs them, so only their headers are needed to build.
PACKAGES += libpcre2-dev zlib1g-dev libbz2-dev liblzma-dev libssl-dev

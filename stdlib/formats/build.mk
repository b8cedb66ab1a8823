# The image libraries are loaded when a script first decodes an image.
PACKAGES += libpng-dev libturbojpeg0-dev
# So is SQLite, when a MindRecord file is first read or written.
PACKAGES += libsqlite3-dev

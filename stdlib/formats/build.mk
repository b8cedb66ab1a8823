# The image libraries are loaded when a script first decodes an image.
PACKAGES += libpng-dev libturbojpeg0-dev

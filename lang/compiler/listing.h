/* Shows an image as text, for people to read. */
#pragma once

#include "lang/bytecode/image.h"

/* Appends every function's instructions, with their lines, variables and constants. */
void list_image(Buffer *out, const Image *image);

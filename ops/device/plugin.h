/* Finds the plug-ins that hold the heavy dependencies. */
#pragma once

#include "lang/base/error.h"

/* Loads the plug-in `file`, such as "libtensorc-cuda.so", and gives the address of `symbol` in it, or NULL.
 * Unless it is loaded already, as a bundle's are, it is looked for beside the binary that holds this code, then in
 * ../lib from there, then on the loader's path.
 * It is never unloaded, since its libraries may leave threads behind. */
void *plugin_symbol(const char *file, const char *symbol, Error *error);

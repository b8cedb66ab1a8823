/* Compiled kernels, kept between runs in TENSORC_CACHE_DIR, or else in tensorc's folder of the user's cache.
 * A file appears whole or not at all, so processes can share the folder. One that is damaged, or that was made for
 * another key, is a miss; a folder that cannot be written is an empty cache. */
#pragma once

#include "lang/base/buffer.h"

/* On a hit, `value`, which must be empty, holds what was stored. */
bool disk_cache_find(const char *key, Buffer *value);
void disk_cache_store(const char *key, const Buffer *value);

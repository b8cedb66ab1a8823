/* A bundle's files, which scripts see as a read-only layer over the disk. docs/bundles.md has the format.
 *
 * Each name is made absolute when the bundle is opened. In /srv, `model/config.json` becomes /srv/model/config.json,
 * and /srv/model is then a folder, whatever the disk has. Paths are compared as text: no link is followed. */
#pragma once

#include "lang/base/arena.h"
#include "vm/files/mapping.h"

#include <limits.h>

typedef struct BundledFile {
    const char *path, *name; /* Absolute, and as the bundle has it. */
    ByteSpan contents;
} BundledFile;

typedef struct Bundle {
    Mapping *mapping;
    Arena arena;
    BundledFile script;
    BundledFile *files; /* Sorted by path. */
    size_t count;
    char folder[PATH_MAX]; /* Where relative paths start. It follows the script's `os.chdir`. */
} Bundle;

/* Sets `vm->bundle`, or raises. */
MUST_CHECK bool bundle_open(VM *vm, Str *path);
void bundle_close(VM *vm);

/* In each of these the bundle may be NULL, and then has nothing. */

/* `path` from the root, with no `.`, `..`, repeated slash or final one: the root itself is "". False if it is empty or
 * too long. There is room left for one more character. */
bool bundle_resolve(const Bundle *bundle, const char *path, char whole[PATH_MAX]);

const BundledFile *bundle_find(const Bundle *bundle, const char *path);
bool bundle_has_folder(const Bundle *bundle, const char *path);

/* Appends to a list of a folder's names those that only the bundle has. */
MUST_CHECK bool bundle_extend_listing(VM *vm, const char *path, List *names);

/* Makes on disk the folders along `path` that only the bundle has, so that a script can enter them and write there. */
void bundle_make_folders(const Bundle *bundle, const char *path);

/* The build's tool that compiles the library's modules, to be linked in as constant data.
 *
 *     embed IMAGES SOURCE...
 *
 * writes the images one after another to IMAGES, and prints the rows of a table of EmbeddedModule, sorted by name. */
#include "lang/compiler/compiler.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Entry {
    const char *path;
    char *name;
    bool is_package;
} Entry;

static bool cut_suffix(char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    if (length < suffix_length || strcmp(text + length - suffix_length, suffix) != 0)
        return false;
    text[length - suffix_length] = 0;
    return true;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* stdlib/python/os/path.tc is `os.path`, and stdlib/numpy/__init__.tc is the package `numpy`.
 * stdlib/core is `_core`, and stdlib/formats `_formats`, since users have packages with the plain names. */
static Entry entry_for(const char *path) {
    const char *root = starts_with(path, "stdlib/python/") ? "stdlib/python/" : "stdlib/";
    bool is_private = starts_with(path, "stdlib/core/") || starts_with(path, "stdlib/formats/");
    Entry entry = {.path = path};
    if (asprintf(&entry.name, "%s%s", is_private ? "_" : "", path + strlen(root)) < 0)
        err(1, "%s", path);
    cut_suffix(entry.name, ".tc");
    entry.is_package = cut_suffix(entry.name, "/__init__");
    for (char *slash; (slash = strchr(entry.name, '/'));)
        *slash = '.';
    return entry;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const Entry *)left)->name, ((const Entry *)right)->name);
}

static void compile_file(Buffer *image, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        err(1, "%s", path);
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&text, &capacity, 0, file);
    Error error;
    if (!compile_source(image, &error, text, length < 0 ? 0 : length,
                        &(CompileOptions){.filename = path, .is_library = true}))
        errx(1, "%s:%u:%u: error: %s", path, error.span.line, error.span.column + 1, error.message);
    free(text);
    fclose(file);
}

int main(int argc, char **argv) {
    if (argc < 2)
        errx(2, "usage: embed IMAGES SOURCE...");
    size_t count = argc - 2;
    Entry *entries = calloc(count + 1, sizeof *entries);
    FILE *images = fopen(argv[1], "wb");
    if (!entries || !images)
        err(1, "%s", argv[1]);
    for (size_t i = 0; i < count; i++)
        entries[i] = entry_for(argv[i + 2]);
    qsort(entries, count, sizeof *entries, by_name);

    Allocator allocator;
    allocator_init(&allocator, true);
    for (const Entry *entry = entries; entry->path; entry++) {
        Buffer image = {.allocator = &allocator};
        compile_file(&image, entry->path);
        printf("EMBEDDED(\"%s\", %ld, %d)\n", entry->name, ftell(images), entry->is_package);
        fwrite(image.bytes, 1, image.length, images);
        buffer_free(&image);
        free(entry->name);
    }
    allocator_finish(&allocator);
    free(entries);
    if (ferror(images) || fclose(images) || fflush(stdout))
        err(1, "%s", argv[1]);
    return 0;
}

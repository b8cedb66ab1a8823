/* The build's tool that compiles the library's modules, to be linked in as constant data.
 *
 *     embed IMAGES PATHS SOURCE...
 *
 * writes the images one after another to IMAGES. It prints the rows of the tables of library.c: the modules, sorted by
 * name, and their lazy names. PATHS lists the import paths and names that have no file. */
#include "lang/compiler/compiler.h"
#include "stdlib/embed/units.h"

#include <err.h>
#include <stdio.h>
#include <string.h>

static void write_image(FILE *images, const Unit *unit, Allocator *allocator) {
    Buffer image = {.allocator = allocator};
    Error error;
    if (!compile_source(&image, &error, unit->code, strlen(unit->code),
                        &(CompileOptions){.filename = unit->path, .is_library = true}))
        errx(1, "%s:%u:%u: error: %s", unit->path, error.span.line, error.span.column + 1, error.message);
    fwrite(image.bytes, 1, image.length, images);
    buffer_free(&image);
}

int main(int argc, char **argv) {
    if (argc < 3)
        errx(2, "usage: embed IMAGES PATHS SOURCE...");
    Units units;
    units_read(&units, argv + 3, (size_t)argc - 3);
    names_resolve(&units, argv[2]);

    FILE *images = fopen(argv[1], "wb");
    if (!images)
        err(1, "%s", argv[1]);
    LazyTable table = {.arena = {.allocator = &units.allocator}};
    for (const Unit *unit = units.items; unit->path; unit++) {
        size_t first_row = table.row_count;
        names_print(unit, &table);
        printf("EMBEDDED(\"%s\", %ld, %d, %zu, %zu)\n", unit->name, ftell(images), unit->is_package, first_row,
               table.row_count - first_row);
        write_image(images, unit, &units.allocator);
    }
    arena_free(&table.arena);
    units_free(&units);
    if (ferror(images) || fclose(images) || fflush(stdout))
        err(1, "%s", argv[1]);
    return 0;
}

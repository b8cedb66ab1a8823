/* The build's tool that compiles the library's modules, to be linked in as constant data.
 *
 *     embed IMAGES PATHS SOURCE...
 *
 * writes the texts that several modules use, and then the images, to IMAGES. It prints the rows of the tables of
 * library.c: the modules, sorted by name, and their lazy names. PATHS lists the import paths and names that have no
 * file. */
#include "lang/compiler/compiler.h"
#include "stdlib/embed/units.h"

#include <err.h>
#include <stdio.h>
#include <string.h>

/* A reference to a shared text takes up to four bytes, so a shorter one is better left in its module. */
enum { SHORTEST_SHARED = 4 };

/* The library is compiled twice: first to count how many modules use each text, and then to refer to the shared ones.
 */
typedef struct Texts {
    SharedTexts shared;
    Arena arena;
    Table seen, places; /* The index of an entry of `places` is where its text lies in `common`. */
    Buffer common;
    size_t image_start;
} Texts;

static TableEntry *enter(Texts *texts, Table *table, ByteSpan text) {
    TableEntry *entry = table_enter(table, &texts->arena, text.bytes, text.length);
    if (!entry)
        errx(1, "out of memory");
    return entry;
}

static size_t note_text(SharedTexts *shared, ByteSpan text) {
    Texts *texts = (Texts *)shared;
    if (text.length < SHORTEST_SHARED || table_find(&texts->places, text.bytes, text.length))
        return 0;
    TableEntry *seen = table_find(&texts->seen, text.bytes, text.length);
    if (!seen) {
        enter(texts, &texts->seen, text)->index = 1;
        return 0;
    }
    size_t uses = ++seen->index, saved = (uses - 1) * (text.length + 2);
    if (saved > uses * SHORTEST_SHARED) {
        enter(texts, &texts->places, text)->index = texts->common.length;
        image_write_text(&texts->common, text);
    }
    return 0;
}

static size_t find_text(SharedTexts *shared, ByteSpan text) {
    const Texts *texts = (Texts *)shared;
    const TableEntry *entry = table_find(&texts->places, text.bytes, text.length);
    return entry ? texts->image_start - entry->index : 0;
}

/* No front end offers a function of these packages as its own, so their docstrings would only take up room. */
static bool is_internal(const Unit *unit) {
    static const char *const packages[] = {"_formats.", "_tensorc.export", "_tensorc.onnx"};
    for (size_t i = 0; i < sizeof packages / sizeof *packages; i++)
        if (strncmp(unit->name, packages[i], strlen(packages[i])) == 0)
            return true;
    return false;
}

static Buffer compile_unit(const Unit *unit, Allocator *allocator, Texts *texts) {
    Buffer image = {.allocator = allocator};
    Error error;
    CompileOptions options = {.filename = unit->path,
                              .is_library = true,
                              .omits_docstrings = is_internal(unit),
                              .shared_texts = &texts->shared};
    if (!compile_source(&image, &error, unit->code, strlen(unit->code), &options))
        errx(1, "%s:%u:%u: error: %s", unit->path, error.span.line, error.span.column + 1, error.message);
    return image;
}

static void write_and_free(FILE *images, Buffer bytes) {
    if (bytes.failed)
        errx(1, "out of memory");
    fwrite(bytes.bytes, 1, bytes.length, images);
    buffer_free(&bytes);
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
    Texts texts = {.shared.find = note_text, .arena.allocator = &units.allocator, .common.allocator = &units.allocator};
    for (const Unit *unit = units.items; unit->path; unit++) {
        Buffer image = compile_unit(unit, &units.allocator, &texts);
        buffer_free(&image);
    }
    write_and_free(images, texts.common);
    texts.shared.find = find_text;

    LazyTable table = {.arena = {.allocator = &units.allocator}};
    for (const Unit *unit = units.items; unit->path; unit++) {
        size_t first_row = table.row_count;
        names_print(unit, &table);
        printf("EMBEDDED(\"%s\", %ld, %d, %zu, %zu)\n", unit->name, ftell(images), unit->is_package, first_row,
               table.row_count - first_row);
        texts.image_start = (size_t)ftell(images);
        write_and_free(images, compile_unit(unit, &units.allocator, &texts));
    }
    arena_free(&texts.arena);
    arena_free(&table.arena);
    units_free(&units);
    if (ferror(images) || fclose(images) || fflush(stdout))
        err(1, "%s", argv[1]);
    return 0;
}

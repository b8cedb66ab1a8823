/* Works out the table of lazy names.
 *
 * If `ops` has a lazy `from .function import *`, and `function` one of `._shapes`, which defines `tile`, then
 * `function` gets a row that finds `tile` in `_shapes`, and `ops` a row that finds it in `function`. Both lead to one
 * definition. Two rows of one module and one name that lead to different definitions are a clash. */
#include "stdlib/embed/units.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_IMPORT_CHAIN = 32, MAX_NAME_LENGTH = 256 };

#define EACH_BINDING(binding, unit)                                                                                    \
    Binding *binding = (unit)->bindings.items;                                                                         \
    binding != NULL &&binding != (unit)->bindings.items + (unit)->bindings.count;                                      \
    binding++

/* The binding that decides what a name means in a module. A starred one counts only if there is no other. */
static const Binding *find_binding(const Unit *unit, const char *name) {
    const Binding *found = NULL;
    for (EACH_BINDING(binding, unit))
        if (binding->name && binding->kind != LAZY_PATH && strcmp(binding->name, name) == 0)
            found = !found || !binding->is_starred ? binding : found;
    return found;
}

static Unit *find_submodule(const Units *units, const char *package, const char *name) {
    char full[MAX_NAME_LENGTH];
    snprintf(full, sizeof full, "%s.%s", package, name);
    return units_find(units, full);
}

/* ---- `import *` ---- */

static void expand_stars(const Units *units, Unit *unit);

static void expand_star(const Units *units, Unit *unit, Binding star) {
    Unit *part = units_find(units, star.module);
    if (!part && star.is_lazy)
        errx(1, "%s:%u: error: there is no module %s", unit->path, star.line, star.module);
    if (!part)
        return;
    expand_stars(units, part);
    for (EACH_BINDING(binding, part)) {
        bool is_taken = !star.is_lazy && part->has_all ? binding->is_listed : binding->is_offered;
        if (!is_taken || find_binding(part, binding->name) != binding ||
            find_submodule(units, unit->name, binding->name))
            continue;
        Binding row = star;
        row.name = row.original = binding->name;
        row.is_starred = row.is_offered = true;
        unit_bind(unit, row);
    }
}

static void expand_stars(const Units *units, Unit *unit) {
    if (unit->stars == STARS_UNDER_WAY)
        errx(1, "%s: error: its `import *` lines lead back to it", unit->path);
    if (unit->stars == STARS_DONE)
        return;
    unit->stars = STARS_UNDER_WAY;
    for (size_t i = 0, count = unit->bindings.count; i < count; i++)
        if (!unit->bindings.items[i].name)
            expand_star(units, unit, unit->bindings.items[i]);
    unit->stars = STARS_DONE;
}

/* ---- Checks ---- */

typedef struct Definition {
    const char *module, *name;
    bool exists; /* As far as can be told: the names of a native module are not known here. */
} Definition;

static Definition definition_of(const Units *units, const Unit *unit, const Binding *binding) {
    for (int steps = 0; steps < MAX_IMPORT_CHAIN; steps++) {
        if (!binding->module || binding->kind != LAZY_IMPORT)
            return (Definition){unit->name, binding->name, true};
        Definition imported = {binding->module, binding->original, true};
        if (!(unit = units_find(units, imported.module)) || find_submodule(units, imported.module, imported.name))
            return imported;
        if (!(binding = find_binding(unit, imported.name)))
            return (Definition){imported.module, imported.name, false};
    }
    errx(1, "%s:%u: error: the imports of '%s' lead in a circle", unit->path, binding->line, binding->name);
}

static bool check_names(const Units *units, const Unit *unit) {
    bool passed = true;
    for (EACH_BINDING(binding, unit)) {
        if (!binding->name || !binding->is_lazy || binding->kind == LAZY_PATH)
            continue;
        const Binding *chosen = find_binding(unit, binding->name);
        Definition own = definition_of(units, unit, binding), other = definition_of(units, unit, chosen);
        bool is_overridden = binding->is_starred && !chosen->is_starred;
        bool clashes = !is_overridden && (strcmp(own.module, other.module) != 0 || strcmp(own.name, other.name) != 0);
        if (!own.exists && !binding->is_starred)
            warnx("%s:%u: error: %s has no '%s'", unit->path, binding->line, own.module, own.name);
        else if (clashes)
            warnx("%s:%u: error: '%s' is both %s.%s and %s.%s", unit->path, binding->line, binding->name, own.module,
                  own.name, other.module, other.name);
        passed &= own.exists && !clashes;
    }
    return passed;
}

/* ---- Import paths that have no file, and hidden names ---- */

/* The module that the first `length` bytes of a path import as, or NULL. */
static Unit *follow_path(const Units *units, const char *path, size_t length) {
    char name[MAX_NAME_LENGTH];
    snprintf(name, sizeof name, "%.*s", (int)length, path);
    const char *dot = strrchr(name, '.');
    Unit *unit = units_find(units, name);
    const Unit *parent = unit || !dot ? NULL : follow_path(units, name, (size_t)(dot - name));
    if (parent)
        for (EACH_BINDING(binding, parent))
            if (binding->kind == LAZY_PATH && strcmp(binding->name, dot + 1) == 0)
                return units_find(units, binding->module);
    return unit;
}

typedef struct PathLine {
    const Units *units;
    const char *file;
    uint32_t number;
} PathLine;

static Unit *required_module(const PathLine *line, const char *path, size_t length) {
    Unit *unit = follow_path(line->units, path, length);
    if (!unit)
        errx(1, "%s:%u: error: there is no module %.*s", line->file, line->number, (int)length, path);
    return unit;
}

static void add_submodule(Unit *parent, const char *name, const Unit *module) {
    name = unit_text(parent, name, strlen(name));
    unit_bind(parent, (Binding){.name = name, .module = module->name, .kind = LAZY_PATH, .is_lazy = true});
}

/* What a module has of its own wins. A source with a `__getattr__` may have any name. */
static void add_hidden(const PathLine *line, Unit *unit, const char *name, const Unit *source) {
    if (find_binding(unit, name) || find_submodule(line->units, unit->name, name))
        return;
    if (!find_binding(source, name) && !find_binding(source, "__getattr__"))
        errx(1, "%s:%u: error: %s has no '%s'", line->file, line->number, source->name, name);
    name = unit_text(unit, name, strlen(name));
    unit_bind(unit,
              (Binding){.name = name, .module = source->name, .original = name, .kind = LAZY_HIDDEN, .is_lazy = true});
}

/* One of `PATH = MODULE`, `PATH: submodules` and `PATH < MODULE: names`. */
static void add_line(const PathLine *line, char *text) {
    char path[MAX_NAME_LENGTH], sign, other[MAX_NAME_LENGTH];
    int fields = sscanf(text, "%255[^ :\n] %c %255[^ :\n]", path, &sign, other);
    if (fields < 1 || path[0] == '#')
        return;
    char *names = strchr(text, ':'), *dot = strrchr(path, '.');
    if (fields != 3 || !strchr("=:<", sign) || (sign == '=' ? !dot : !names))
        errx(1, "%s:%u: error: this is none of the forms that the file's opening lists", line->file, line->number);
    const Unit *source = sign == ':' ? NULL : required_module(line, other, strlen(other));
    if (sign == '=') {
        add_submodule(required_module(line, path, (size_t)(dot - path)), dot + 1, source);
        return;
    }
    Unit *unit = required_module(line, path, strlen(path));
    for (char *rest, *name = strtok_r(names + 1, " \n", &rest); name; name = strtok_r(NULL, " \n", &rest))
        if (source)
            add_hidden(line, unit, name, source);
        else
            add_submodule(unit, name, find_submodule(line->units, unit->name, name) ?: unit);
}

static void add_paths(const Units *units, const char *paths_file) {
    FILE *file = fopen(paths_file, "r");
    if (!file)
        err(1, "%s", paths_file);
    char text[2 * MAX_NAME_LENGTH];
    for (PathLine line = {units, paths_file, 1}; fgets(text, sizeof text, file); line.number++)
        add_line(&line, text);
    fclose(file);
}

void names_resolve(Units *units, const char *paths_file) {
    for (Unit *unit = units->items; unit->path; unit++)
        expand_stars(units, unit);
    add_paths(units, paths_file);
    bool passed = true;
    for (const Unit *unit = units->items; unit->path; unit++)
        passed &= check_names(units, unit);
    if (!passed)
        errx(1, "stdlib/core/lazy.tc has the rules for lazy names");
}

/* ---- The table ---- */

/* The offset of a text. A LAZY_TEXT row is printed for one that is new. */
static size_t text_offset(LazyTable *table, const char *text) {
    if (!text)
        return 0;
    TableEntry *entry = table_find(&table->texts, text, strlen(text));
    if (entry)
        return entry->index;
    if (!(entry = table_enter(&table->texts, &table->arena, text, strlen(text))))
        errx(1, "out of memory");
    entry->index = table->texts_length;
    table->texts_length += entry->length + 1;
    fputs("LAZY_TEXT(\"", stdout);
    for (; *text; text++)
        printf(strchr("\"\\\n?", *text) ? "\\%03o" : "%c", *text);
    puts("\")");
    return entry->index;
}

static int by_name_and_kind(const void *left, const void *right) {
    const Binding *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : (int)a->kind - (int)b->kind;
}

void names_print(const Unit *unit, LazyTable *table) {
    Binding *rows = arena_allocate(&table->arena, unit->bindings.count + 1, sizeof *rows);
    if (!rows)
        errx(1, "out of memory");
    size_t count = 0;
    for (EACH_BINDING(binding, unit))
        if (binding->name && binding->is_lazy &&
            (binding->kind == LAZY_PATH || find_binding(unit, binding->name) == binding))
            rows[count++] = *binding;
    qsort(rows, count, sizeof *rows, by_name_and_kind);
    for (const Binding *row = rows; row != rows + count; row++) {
        size_t name = text_offset(table, row->name), module = text_offset(table, row->module);
        size_t original = text_offset(table, row->original);
        printf("LAZY_ROW(%zu, %zu, %zu, %d) /* %s:%u %s */\n", name, module, original, row->kind, unit->path, row->line,
               row->name);
    }
    table->row_count += count;
}

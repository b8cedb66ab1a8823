/* The library's modules as the build's tool sees them: their source, and the names that each binds.
 * stdlib/core/lazy.tc has the rules for lazy names. Every failure here ends the tool, with a message. */
#pragma once

#include "lang/syntax/tree.h"
#include "vm/interpreter/lazy_row.h"

typedef struct Binding {
    const char *name;     /* NULL for `import *`. */
    const char *module;   /* Where an import finds it. NULL if it is defined here. */
    const char *original; /* Its name there, or the text of a lazy expression. */
    LazyKind kind;
    uint32_t line;
    bool is_lazy, is_starred;
    bool is_offered; /* A lazy `import *` of this module takes it. */
    bool is_listed;  /* It is in `__all__`. */
} Binding;

typedef struct Unit {
    const char *path;
    char *name;
    bool is_package, has_all;
    enum { STARS_WAIT, STARS_UNDER_WAY, STARS_DONE } stars;
    Error error;
    Tree tree;
    char *code; /* The source, with blanks for its lazy blocks. */
    Array(Binding) bindings;
} Unit;

typedef struct Units {
    Allocator allocator;
    Unit *items; /* Sorted by name. */
    size_t count;
} Units;

void units_read(Units *units, char *const paths[], size_t count);
void units_free(Units *units);
/* NULL if the library has no such script module. */
Unit *units_find(const Units *units, const char *name);

void unit_bind(Unit *unit, Binding binding);
/* A copy that lasts as long as the unit. */
const char *unit_text(Unit *unit, const char *bytes, size_t length);

/* Adds the import paths that a file lists, expands each `import *`, and refuses clashes and names that lead nowhere. */
void names_resolve(Units *units, const char *paths_file);

/* What has been printed so far. */
typedef struct LazyTable {
    Arena arena;
    Table texts;
    size_t texts_length, row_count;
} LazyTable;

/* Prints a row for each lazy name of a unit, sorted. A comment says which line binds it, for the type check. */
void names_print(const Unit *unit, LazyTable *table);

/* A row of the table of lazy names, which the build writes and lazy.c reads. */
#pragma once

#include <stdint.h>

typedef enum LazyKind {
    LAZY_IMPORT,        /* `from module import original as name` */
    LAZY_MODULE,        /* `import module as name` */
    LAZY_LISTED_MODULE, /* The same, but `import *` takes it. */
    LAZY_EXPRESSION,    /* `name = original` */
    LAZY_HIDDEN,        /* As LAZY_IMPORT, but neither `dir` nor `import *` has it. */
    LAZY_PATH,          /* A submodule `name` that has no file, and imports as `module`. Any other kind hides it. */
} LazyKind;

/* Its texts are offsets into `Library.lazy_texts`, so that the table needs no relocation at start-up. */
typedef struct LazyRow {
    uint64_t name : 20, module : 20, original : 20;
    uint64_t kind : 4; /* A LazyKind. */
} LazyRow;

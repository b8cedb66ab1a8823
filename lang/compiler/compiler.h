/* The way into the language's front end: source text in, an image of bytecode out. */
#pragma once

#include "lang/bytecode/image.h"

typedef enum CompileMode {
    COMPILE_MODULE,      /* A file, whose variables are globals. The other modes give CODE_NAMESPACE. */
    COMPILE_EXEC,        /* Statements. */
    COMPILE_EXPRESSION,  /* One expression, whose value is returned. */
    COMPILE_INTERACTIVE, /* Statements, each expression among which is displayed. */
} CompileMode;

typedef struct CompileOptions {
    const char *filename;
    CompileMode mode;
    bool is_library;           /* Leaves out the source text, and all that only a type checker reads. */
    bool omits_docstrings;     /* For code that no user can ask for help on. */
    bool shows_assertions;     /* A failed `assert` keeps the values of its parts. */
    uintptr_t stack_floor;     /* The compiler fails rather than recurse below this address. */
    const bool *stop;          /* If not NULL, another thread can make the compiler fail soon by setting this. */
    bool *incomplete;          /* If not NULL, is told whether the error is one that further lines could mend. */
    SharedTexts *shared_texts; /* May be NULL. */
} CompileOptions;

/* Fills the empty `image`, and works with its allocator. On failure the image is left empty. */
MUST_CHECK bool compile_source(Buffer *image, Error *error, const char *text, size_t length,
                               const CompileOptions *options);

/* How the layers beneath the VM say what went wrong.
 * A function that fails fills an Error and gives NULL or false; the VM turns the record into an exception.
 * The record has a fixed size, so reporting never needs memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each kind, with the exception that it becomes. */
#define ERROR_KINDS(X)                                                                                                 \
    X(MEMORY, MemoryError)                                                                                             \
    X(SYNTAX, SyntaxError)                                                                                             \
    X(INDENTATION, IndentationError)                                                                                   \
    X(TAB, TabError)                                                                                                   \
    X(TYPE, TypeError)                                                                                                 \
    X(VALUE, ValueError)                                                                                               \
    X(INDEX, IndexError)                                                                                               \
    X(OVERFLOW, OverflowError)                                                                                         \
    X(ZERO_DIVISION, ZeroDivisionError)                                                                                \
    X(FLOATING_POINT, FloatingPointError)                                                                              \
    X(RECURSION, RecursionError)                                                                                       \
    X(NOT_IMPLEMENTED, NotImplementedError)                                                                            \
    X(RUNTIME, RuntimeError)

typedef enum ErrorKind {
    ERROR_NONE,
    ERROR_PENDING, /* A callback into the layer above failed, and that layer already holds the exception. */
#define X(name, exception) ERROR_##name,
    ERROR_KINDS(X)
#undef X
} ErrorKind;

/* Lines count from 1, and 0 means no place. Columns are byte offsets from the start of the line. */
typedef struct SourceSpan {
    uint32_t line, column, end_line, end_column;
} SourceSpan;

/* A place in a running script, which only the VM can read: a code object's number and an instruction in it.
 * It is plain data, so work that is put off can keep it for nothing. Zero means the place that is running now. */
typedef uint64_t Site;

enum { ERROR_MESSAGE_SIZE = 512 };

typedef struct Error {
    ErrorKind kind;
    SourceSpan span; /* For errors in source text. */
    Site site;       /* For errors in work that was put off: where it was asked for. */
    char message[ERROR_MESSAGE_SIZE];
} Error;

/* These give false, so that a caller can `return error_set(...)`. A long message is cut. */
__attribute__((format(printf, 3, 4), cold)) bool error_set(Error *error, ErrorKind kind, const char *format, ...);
__attribute__((format(printf, 4, 5), cold)) bool error_set_at(Error *error, ErrorKind kind, SourceSpan span,
                                                              const char *format, ...);
__attribute__((cold)) bool error_out_of_memory(Error *error);

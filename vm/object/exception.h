/* Exceptions: the built-in hierarchy, raising from C, and the record of where an exception has been. */
#pragma once

#include "lang/base/error.h"
#include "vm/object/object.h"

/* Each built-in exception after its base. */
#define EXCEPTION_KINDS(X)                                                                                             \
    X(GeneratorExit, BaseException)                                                                                    \
    X(KeyboardInterrupt, BaseException)                                                                                \
    X(SystemExit, BaseException)                                                                                       \
    X(Exception, BaseException)                                                                                        \
    X(ArithmeticError, Exception)                                                                                      \
    X(FloatingPointError, ArithmeticError)                                                                             \
    X(OverflowError, ArithmeticError)                                                                                  \
    X(ZeroDivisionError, ArithmeticError)                                                                              \
    X(AssertionError, Exception)                                                                                       \
    X(AttributeError, Exception)                                                                                       \
    X(BufferError, Exception)                                                                                          \
    X(EOFError, Exception)                                                                                             \
    X(ImportError, Exception)                                                                                          \
    X(ModuleNotFoundError, ImportError)                                                                                \
    X(LookupError, Exception)                                                                                          \
    X(IndexError, LookupError)                                                                                         \
    X(KeyError, LookupError)                                                                                           \
    X(MemoryError, Exception)                                                                                          \
    X(NameError, Exception)                                                                                            \
    X(UnboundLocalError, NameError)                                                                                    \
    X(OSError, Exception)                                                                                              \
    X(BlockingIOError, OSError)                                                                                        \
    X(ChildProcessError, OSError)                                                                                      \
    X(ConnectionError, OSError)                                                                                        \
    X(BrokenPipeError, ConnectionError)                                                                                \
    X(ConnectionAbortedError, ConnectionError)                                                                         \
    X(ConnectionRefusedError, ConnectionError)                                                                         \
    X(ConnectionResetError, ConnectionError)                                                                           \
    X(FileExistsError, OSError)                                                                                        \
    X(FileNotFoundError, OSError)                                                                                      \
    X(InterruptedError, OSError)                                                                                       \
    X(IsADirectoryError, OSError)                                                                                      \
    X(NotADirectoryError, OSError)                                                                                     \
    X(PermissionError, OSError)                                                                                        \
    X(ProcessLookupError, OSError)                                                                                     \
    X(TimeoutError, OSError)                                                                                           \
    X(ReferenceError, Exception)                                                                                       \
    X(RuntimeError, Exception)                                                                                         \
    X(NotImplementedError, RuntimeError)                                                                               \
    X(RecursionError, RuntimeError)                                                                                    \
    X(StopAsyncIteration, Exception)                                                                                   \
    X(StopIteration, Exception)                                                                                        \
    X(SyntaxError, Exception)                                                                                          \
    X(IndentationError, SyntaxError)                                                                                   \
    X(TabError, IndentationError)                                                                                      \
    X(SystemError, Exception)                                                                                          \
    X(TypeError, Exception)                                                                                            \
    X(ValueError, Exception)                                                                                           \
    X(UnicodeError, ValueError)                                                                                        \
    X(UnicodeDecodeError, UnicodeError)                                                                                \
    X(UnicodeEncodeError, UnicodeError)                                                                                \
    X(Warning, Exception)                                                                                              \
    X(BytesWarning, Warning)                                                                                           \
    X(DeprecationWarning, Warning)                                                                                     \
    X(FutureWarning, Warning)                                                                                          \
    X(ImportWarning, Warning)                                                                                          \
    X(PendingDeprecationWarning, Warning)                                                                              \
    X(ResourceWarning, Warning)                                                                                        \
    X(RuntimeWarning, Warning)                                                                                         \
    X(SyntaxWarning, Warning)                                                                                          \
    X(UnicodeWarning, Warning)                                                                                         \
    X(UserWarning, Warning)

typedef enum ExceptionKind {
    BaseException,
#define X(name, base) name,
    EXCEPTION_KINDS(X)
#undef X
        EXCEPTION_KIND_COUNT,
} ExceptionKind;

extern const TypeSpec exception_types[EXCEPTION_KIND_COUNT], traceback_type;

/* One frame that an exception has passed through. The chain runs from the outermost frame to where it was raised. */
typedef struct Traceback {
    Object header;
    struct Traceback *next;
    struct Code *code;
    Dict *globals;
    Object *locals;            /* If the VM `keeps_locals`. */
    const struct Frame *frame; /* That of a frame's record. It may be gone. */
    uint32_t instruction;
} Traceback;

/* What is particular to a kind (`errno`, `lineno`, `name`, `obj`) is in the instance dict. */
typedef struct ExceptionObject {
    Object header;
    Tuple *args; /* NULL stands for the empty tuple. */
    Traceback *traceback;
    struct ExceptionObject *cause, *context;
    bool suppress_context;
} ExceptionObject;

/* These make an exception pending. vm_raise gives the empty value and vm_fail false, for the caller to return. */
__attribute__((format(printf, 3, 4), cold)) Value vm_raise(VM *vm, ExceptionKind kind, const char *format, ...);
__attribute__((format(printf, 3, 4), cold)) bool vm_fail(VM *vm, ExceptionKind kind, const char *format, ...);
/* The one `%s` in `format` becomes the repr of `shown`. */
__attribute__((cold)) Value vm_raise_repr(VM *vm, ExceptionKind kind, const char *format, Value shown);
/* Raises `kind(argument)`, as KeyError and StopIteration want. An empty `argument` passes none. */
Value vm_raise_with(VM *vm, ExceptionKind kind, Value argument);
/* The `raise` statement, for an instance or a class. */
Value vm_raise_value(VM *vm, Value exception);
/* Needs no memory. */
__attribute__((cold)) Value vm_raise_out_of_memory(VM *vm);
/* The OSError subclass for an errno. `filename` may be empty. */
__attribute__((cold)) Value vm_raise_errno(VM *vm, int number, Value filename);
/* Turns a lower layer's record into an exception, at the record's Site if it has one. */
__attribute__((cold)) Value vm_raise_error(VM *vm, const Error *error);
/* The same for a record from the compiler: a SyntaxError gets the file's name and the line's text. */
__attribute__((cold)) Value vm_raise_source_error(VM *vm, const Error *error, const char *filename, const char *source,
                                                  size_t length);

/* Whether the pending exception, if any, is of that kind. vm_catch also clears it if so. */
bool vm_exception_is(const VM *vm, ExceptionKind kind);
bool vm_catch(VM *vm, ExceptionKind kind);
void vm_clear_exception(VM *vm);

/* Moves the pending exception out of the VM (NULL if there is none), and back in, unchanged. */
ExceptionObject *vm_take_exception(VM *vm);
void vm_restore_exception(VM *vm, ExceptionObject *owned);

/* The exception that the innermost `except` block is handling, borrowed, or NULL. */
ExceptionObject *vm_handled_exception(const VM *vm);

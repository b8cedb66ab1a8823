/* tensorc: runs and trains models written in MindSpore's Python style, inside your program.
 *
 *     tc_vm *vm;
 *     tc_open(&vm);
 *     if (tc_run(vm, "print('hello')") != TC_OK)
 *         fputs(tc_error_traceback(vm), stderr);
 *     tc_close(vm);
 *
 * Build with `cc host.c $(pkg-config --cflags --libs tensorc)`.
 *
 * Errors.   A function that can fail gives a tc_status, and leaves the error on the VM for the tc_error_ functions.
 *           The VM stays usable after any error. Nothing here exits, aborts or uses longjmp.
 * Values.   A tc_value is a handle to something in one VM. Each handle that a function stores through a pointer is the
 *           caller's, and keeps its object alive until tc_release or tc_close. No function consumes an argument.
 *           A released handle, or one from another VM, gives TC_MISUSE. After a failure, a result is TC_NONE.
 *           A result pointer may be NULL, to discard the result.
 * Threads.  VMs share nothing. One VM may move between threads but serves one at a time; tc_interrupt is the exception.
 * Bindings. Every enum is passed as an int. There are no varargs, no structs by value and no macros to expand.
 * Text.     All text is UTF-8. Where a function takes a length, a negative one means "up to the zero byte".
 */
#ifndef TENSORC_H
#define TENSORC_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

#define TC_VERSION "0.1.0"

typedef struct tc_vm tc_vm;

typedef uint64_t tc_value;
enum { TC_NONE = 0 }; /* The handle of None in every VM. Releasing it does nothing. */

typedef enum tc_status {
    TC_OK = 0,
    TC_ERROR = 1,        /* An exception was raised, and not caught. */
    TC_MISUSE = 2,       /* The host broke a rule of this header. */
    TC_NO_MEMORY = 3,    /* The memory limit was reached, or the system refused. */
    TC_OUT_OF_STEPS = 4, /* The step budget is spent. */
    TC_INTERRUPTED = 5,  /* By tc_interrupt. */
    TC_EXIT = 6,         /* The script raised SystemExit, as `sys.exit` does. */
    TC_INCOMPLETE = 7    /* With TC_SOURCE_INTERACTIVE: a syntax error that further lines could mend. */
} tc_status;

/* ---- The VM ---- */

/* The version of the library that is running. */
const char *tc_version(void);

/* A new VM has no access to files or to the environment, and computes on one thread. */
tc_status tc_open(tc_vm **result);

/* Runs the script's `atexit` functions, and frees the VM with all its handles. It may not be called from a callback.
 * The limits still hold for what it runs. `vm` may be NULL. TC_ERROR reports a leak in tensorc; the VM is gone even so.
 */
tc_status tc_close(tc_vm *vm);

typedef enum tc_option {
    /* Bytes that the VM may hold, tensors in host memory included. Past it scripts get MemoryError. 0 is no limit. */
    TC_OPTION_MEMORY_LIMIT = 1,
    /* Steps that may run from now on: calls, loop turns, pieces of long work and microseconds of sleep. After them
     * every step fails, whatever the script catches, until the budget is set again. 0 is no limit. */
    TC_OPTION_STEP_BUDGET = 2,
    /* Bytes of the calling thread's stack that the VM may use. 0 takes what the thread has; set it on a coroutine. */
    TC_OPTION_STACK_LIMIT = 3,
    /* Threads for tensor kernels, from 1 to 1024. */
    TC_OPTION_THREADS = 4,
    /* 1 lets scripts read, write and import files, and read standard input, as far as the process may. */
    TC_OPTION_FILES = 5,
    /* 1 lets scripts read the process's environment variables. */
    TC_OPTION_ENVIRONMENT = 6,
    /* A tc_device. This and the next two must be set before the VM first uses a tensor. */
    TC_OPTION_DEVICE = 7,
    /* 1 starts in Graph mode, and 0 in PyNative mode. */
    TC_OPTION_GRAPH_MODE = 8,
    /* 1 counts the runs of recorded graphs by source line. */
    TC_OPTION_COUNT_FLUSHES = 9,
    /* 1 shows the frames of tensorc's own library in tracebacks. */
    TC_OPTION_LIBRARY_FRAMES = 10,
    /* 1 makes tc_interrupt raise one KeyboardInterrupt, which a script may catch, as Ctrl-C does in Python. */
    TC_OPTION_CATCHABLE_INTERRUPTS = 11,
    /* 1, with TC_OPTION_FILES, lets an import that would fail find a pure-Python package of the user's Python. That is
     * the program TENSORC_PYTHON, or else python3, and is run once to say where they are. Not for untrusted scripts. */
    TC_OPTION_PACKAGES = 12,
    /* 1, with TC_OPTION_PACKAGES, lets that Python be loaded for the other modules. They can do all that the process
       can. */
    TC_OPTION_CPYTHON = 13
} tc_option;

typedef enum tc_device { TC_DEVICE_OF_SCRIPT = 0, TC_DEVICE_CPU = 1, TC_DEVICE_GPU = 2 } tc_device;

tc_status tc_configure(tc_vm *vm, tc_option option, int64_t value);

/* The bytes that count against TC_OPTION_MEMORY_LIMIT now. Some are kept for reuse, and given up at the limit. */
int64_t tc_memory_used(tc_vm *vm);

/* Makes the call that is running give TC_INTERRUPTED at its next step, whatever the script catches. It does nothing to
 * a VM that is idle. Safe from any thread and from a signal handler, for as long as the VM is open. */
void tc_interrupt(tc_vm *vm);

/* Takes all that scripts print. `stream` is 1 for output and 2 for errors. It must not call the VM. */
typedef void tc_writer(void *context, int stream, const char *bytes, int64_t length);

/* A NULL `writer` restores the process's stdout and stderr. */
tc_status tc_set_writer(tc_vm *vm, tc_writer *writer, void *context);

/* Is asked for each module that is not built in, before any file is. It stores in `*module` a string of source code,
 * or the module itself, or leaves it alone if it has no such module. The VM releases that handle. */
typedef tc_status tc_importer(tc_vm *vm, void *context, const char *name, tc_value *module);

tc_status tc_set_importer(tc_vm *vm, tc_importer *importer, void *context);

/* These append to `sys.path`, where modules are looked for once files are granted, and to `sys.argv`. */
tc_status tc_add_path(tc_vm *vm, const char *folder);
tc_status tc_add_argument(tc_vm *vm, const char *argument);

/* ---- Errors ----
 * These describe the latest call that failed. A text is never NULL, and lasts until another call fails. */

const char *tc_error_kind(tc_vm *vm);      /* The exception's class: "ValueError". */
const char *tc_error_message(tc_vm *vm);   /* `str(exception)` */
const char *tc_error_traceback(tc_vm *vm); /* All that the command would print, source lines included. */
tc_status tc_error_value(tc_vm *vm, tc_value *exception);

/* Makes an error of the built-in class `kind`, for a callback to fail with: `return tc_raise(...)`. */
tc_status tc_raise(tc_vm *vm, const char *kind, const char *message);

/* ---- Running code ----
 * All of it runs in the module `__main__`, whose globals last from one call to the next. */

tc_status tc_run(tc_vm *vm, const char *source);
tc_status tc_evaluate(tc_vm *vm, const char *expression, tc_value *result);

/* The host reads this file itself, so it needs no TC_OPTION_FILES. */
tc_status tc_run_file(tc_vm *vm, const char *path);

typedef enum tc_source {
    TC_SOURCE_SCRIPT = 0,
    TC_SOURCE_EXPRESSION = 1,
    TC_SOURCE_INTERACTIVE = 2 /* Prints the value of each expression statement. */
} tc_source;

/* Compiles without running. `name` stands for the file in tracebacks. tc_execute runs the code, any number of times. */
tc_status tc_compile(tc_vm *vm, const char *source, int64_t length, const char *name, tc_source kind, tc_value *code);
tc_status tc_execute(tc_vm *vm, tc_value code, tc_value *result);

/* For "a.b" it gives b. */
tc_status tc_import(tc_vm *vm, const char *name, tc_value *module);

/* Calls a function, a class, a Cell or anything else that can be called. */
tc_status tc_call(tc_vm *vm, tc_value callee, const tc_value *arguments, int count, tc_value *result);

/* The last `name_count` of the `count` arguments are passed by these names. */
tc_status tc_call_with_keywords(tc_vm *vm, tc_value callee, const tc_value *arguments, int count,
                                const char *const *names, int name_count, tc_value *result);

/* ---- Bundles ----
 * `tensorc bundle` makes one file of a script, its modules and its data. */

/* Maps a bundle, whose files scripts can then read and import with no TC_OPTION_FILES. No machine code in it is run.
 * A VM has at most one, until it is closed. Until then the file may be removed or replaced, but not written to. */
tc_status tc_open_bundle(tc_vm *vm, const char *path);

/* Runs its script, as tc_run_file would. */
tc_status tc_run_bundle(tc_vm *vm);

/* One of its files, by the path that a script would use. The bytes last until tc_close. */
tc_status tc_get_bundled_file(tc_vm *vm, const char *path, const void **bytes, int64_t *length);

/* ---- Values ---- */

tc_status tc_release(tc_vm *vm, tc_value value);

/* Another handle to the same object. */
tc_status tc_duplicate(tc_vm *vm, tc_value value, tc_value *copy);

typedef enum tc_type {
    TC_TYPE_OTHER = 0,
    TC_TYPE_NONE = 1,
    TC_TYPE_BOOL = 2,
    TC_TYPE_INT = 3,
    TC_TYPE_FLOAT = 4,
    TC_TYPE_STRING = 5,
    TC_TYPE_BYTES = 6,
    TC_TYPE_TUPLE = 7,
    TC_TYPE_LIST = 8,
    TC_TYPE_DICT = 9,
    TC_TYPE_TENSOR = 10 /* A Tensor, a Parameter or a NumPy array. */
} tc_type;

tc_status tc_type_of(tc_vm *vm, tc_value value, tc_type *type);

tc_status tc_new_bool(tc_vm *vm, int truth, tc_value *result);
tc_status tc_new_int(tc_vm *vm, int64_t integer, tc_value *result);
tc_status tc_new_float(tc_vm *vm, double number, tc_value *result);
tc_status tc_new_string(tc_vm *vm, const char *text, int64_t length, tc_value *result);
tc_status tc_new_bytes(tc_vm *vm, const void *bytes, int64_t length, tc_value *result);
tc_status tc_new_tuple(tc_vm *vm, const tc_value *items, int count, tc_value *result);
tc_status tc_new_list(tc_vm *vm, const tc_value *items, int count, tc_value *result);
tc_status tc_new_dict(tc_vm *vm, tc_value *result);

/* These convert as `bool(x)`, `operator.index(x)` and `math.sqrt(x)` do, and so take a tensor of one element. */
tc_status tc_to_bool(tc_vm *vm, tc_value value, int *truth);
tc_status tc_to_int(tc_vm *vm, tc_value value, int64_t *integer);
tc_status tc_to_float(tc_vm *vm, tc_value value, double *number);

/* The content of a string or a bytes, with a zero byte after it. It lasts as long as the handle does. */
tc_status tc_to_string(tc_vm *vm, tc_value value, const char **text, int64_t *length);

tc_status tc_get_global(tc_vm *vm, const char *name, tc_value *result);
tc_status tc_set_global(tc_vm *vm, const char *name, tc_value value);
tc_status tc_get_attribute(tc_vm *vm, tc_value object, const char *name, tc_value *result);
tc_status tc_set_attribute(tc_vm *vm, tc_value object, const char *name, tc_value value);

/* `len(container)`, `container[key]`, `container[index]`, `container[key] = value` and `list(iterable)`. */
tc_status tc_length(tc_vm *vm, tc_value container, int64_t *length);
tc_status tc_get_item(tc_vm *vm, tc_value container, tc_value key, tc_value *result);
tc_status tc_get_index(tc_vm *vm, tc_value container, int64_t index, tc_value *result);
tc_status tc_set_item(tc_vm *vm, tc_value container, tc_value key, tc_value value);
tc_status tc_to_list(tc_vm *vm, tc_value iterable, tc_value *result);

/* ---- Tensors ---- */

typedef enum tc_dtype {
    TC_BOOL = 0, /* A byte that holds 0 or 1. */
    TC_UINT8 = 1,
    TC_UINT16 = 2,
    TC_UINT32 = 3,
    TC_UINT64 = 4,
    TC_INT8 = 5,
    TC_INT16 = 6,
    TC_INT32 = 7,
    TC_INT64 = 8,
    TC_FLOAT16 = 9,
    TC_BFLOAT16 = 10,
    TC_FLOAT32 = 11,
    TC_FLOAT64 = 12,
    TC_COMPLEX64 = 13,
    TC_COMPLEX128 = 14
} tc_dtype;

enum { TC_MAX_RANK = 12 };

/* Tells the host that the VM no longer needs something of the host's. It must not call the VM. */
typedef void tc_releaser(void *context);

/* A tensor that holds a copy of `elements`, which are in row-major order. */
tc_status tc_new_tensor(tc_vm *vm, tc_dtype dtype, int rank, const int64_t *shape, const void *elements,
                        tc_value *result);

/* A tensor over the host's own memory, with no copy. `strides` count elements and may be negative; NULL is row-major.
 * The host may write to that memory between calls, and a script's writes in place arrive there.
 * `release` may be NULL. It is called once the tensor and all its views are gone, but not if this fails. */
tc_status tc_wrap_tensor(tc_vm *vm, tc_dtype dtype, int rank, const int64_t *shape, const int64_t *strides,
                         void *elements, tc_releaser *release, void *context, tc_value *result);

/* The same over memory that nobody writes to until `release`, such as a mapped file. Any number of VMs may wrap it.
 * A Parameter that is given the tensor shares it too, and a script's first write makes a copy of its own. */
tc_status tc_wrap_constant_tensor(tc_vm *vm, tc_dtype dtype, int rank, const int64_t *shape, const int64_t *strides,
                                  const void *elements, tc_releaser *release, void *context, tc_value *result);

/* `shape` has room for TC_MAX_RANK sizes. Any of the three pointers may be NULL. */
tc_status tc_describe_tensor(tc_vm *vm, tc_value tensor, tc_dtype *dtype, int *rank, int64_t *shape);

/* These copy out of and into a tensor on any device, in row-major order, converting to and from `dtype`.
 * `count` is the number of `elements`, and must be the tensor's. */
tc_status tc_read_tensor(tc_vm *vm, tc_value tensor, tc_dtype dtype, void *elements, int64_t count);
tc_status tc_write_tensor(tc_vm *vm, tc_value tensor, tc_dtype dtype, const void *elements, int64_t count);

/* DLPack 1.x. On the CPU, both sides then share the memory and see each other's writes.
 * When the GPU is the device in use, an export is the tensor's present value in CUDA memory, read-only and with no
 * copy.
 *
 * tc_to_dlpack waits for the value. Its deleter counts as a call to this VM, for the rule on threads. If the VM is
 * closed first the elements are gone, but the deleter must still be called.
 * tc_from_dlpack takes `managed` over if it succeeds. Work that fills it must have ended. One that is read-only or in
 * CUDA memory is copied, on its own device, and deleted at once. CUDA memory must be on the GPU in use. */
struct DLManagedTensorVersioned;
tc_status tc_to_dlpack(tc_vm *vm, tc_value tensor, struct DLManagedTensorVersioned **managed);
tc_status tc_from_dlpack(tc_vm *vm, struct DLManagedTensorVersioned *managed, tc_value *result);

/* ---- The host's own functions ---- */

/* The handles in `arguments` are the VM's, and last for this call. The VM releases the handle stored in `*result`,
 * which starts as TC_NONE and may be one of the arguments; to give a value that you keep, tc_duplicate it.
 * The function takes no keywords, and may call back into the VM. To fail, it gives the status of a call that failed,
 * or of tc_raise, and the script sees that exception. C++ exceptions must not leave it. */
typedef tc_status tc_function(tc_vm *vm, void *context, const tc_value *arguments, int count, tc_value *result);

/* `release` may be NULL. It is called when the function is freed, but not if this fails. */
tc_status tc_new_function(tc_vm *vm, const char *name, tc_function *function, void *context, tc_releaser *release,
                          tc_value *result);

/* An empty module that scripts can import by `name`. Fill it with tc_set_attribute. For "a.b", make a first. */
tc_status tc_new_module(tc_vm *vm, const char *name, tc_value *result);

/* A tensor operation that works under `grad` and in Graph mode, made of two functions that may read tensors' values.
 *
 *     forward(inputs...)                     gives a tensor, or a tuple of them
 *     backward(inputs..., output, gradient)  gives a tuple, with a gradient or None for each input
 *
 * `gradient` has the form of `output`. With one input, its gradient needs no tuple. `backward` may be TC_NONE: asking
 * for a gradient is then an error, as asking for a second derivative, `jvp` or `vmap` always is. */
tc_status tc_new_operation(tc_vm *vm, const char *name, tc_value forward, tc_value backward, tc_value *result);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
#endif

/* The virtual machine: all the state of one interpreter. Native code includes this header for the whole object model.
 */
#pragma once

#include "lang/base/array.h"
#include "vm/interpreter/lazy_row.h"
#include "vm/object/exception.h"
#include "vm/object/names.h"
#include "vm/object/operations.h"

/* A module whose source was compiled when tensorc was built. */
typedef struct EmbeddedModule {
    const char *name; /* Dotted. */
    const struct Image *image;
    bool is_package;
    uint32_t first_lazy_row, lazy_row_count;
} EmbeddedModule;

/* The modules that a VM can import without reading a file. */
typedef struct Library {
    const ModuleSpec *const *native;
    size_t native_count;
    const EmbeddedModule *embedded; /* Sorted by name, as strcmp orders them. */
    size_t embedded_count;
    const LazyRow *lazy_rows;
    const char *lazy_texts;
    /* The front ends to import when a tensor, or an array of the host, is to be made and there is no class for it. */
    const char *tensor_package, *host_array_package;
} Library;

enum { GRANT_FILES = 1, GRANT_ENVIRONMENT = 2, GRANT_PACKAGES = 4, GRANT_CPYTHON = 8 };

typedef enum Stream { STREAM_OUTPUT = 1, STREAM_ERROR = 2 } Stream;

/* The collector's record, in front of each object that can be in a cycle. */
typedef struct Link {
    struct Link *previous, *next;
} Link;

enum { LOOKUP_CACHE_SIZE = 1024, DEFAULT_RECURSION_LIMIT = 1000 };

struct tc_vm {
    Allocator allocator;
    ExceptionObject *exception; /* Pending. */
    int variant;                /* Of the native function or getter that was entered last. */
    uint64_t dict_stamp;

    /* Running code. */
    struct Frame *frame;
    struct StackChunk *chunk;
    char *stack_top, *stack_end;
    int32_t depth_left, recursion_limit;
    int32_t fuel;        /* Steps until the next look at `interrupted` and `steps_left`. */
    bool interrupted;    /* Stays set until the host clears it, so that a script cannot catch its way past it. */
    bool interrupt_once; /* Makes the first KeyboardInterrupt clear it instead. */
    bool out_of_steps;   /* A step was refused for want of budget. The host clears it. */
    int64_t interrupt_time;
    uint64_t steps_left;
    uintptr_t c_stack_floor; /* Native code may not recurse below this address. */
    uintptr_t c_stack_thread, c_stack_bottom;
    size_t c_stack_limit; /* In bytes; zero takes what the thread has. */

    /* Types and names. */
    Type *immediate_types[TAG_OBJECT];
    Type *str_class, *tuple_class, *list_class, *dict_class, *function_class, *method_class, *type_class, *object_class;
    struct NativeTypeEntry *native_types;
    size_t native_type_mask, native_type_count;
    struct LookupEntry *lookups;
    uint64_t type_version;
    Str **interned;
    size_t interned_mask, interned_count;
    Str *names[NAME_COUNT];
    Str *characters[128], *empty_str; /* Each is made on first use, as is the empty tuple. */
    Tuple *empty_tuple;
    ExceptionObject *out_of_memory;
    Dict *former_classes;    /* Those that an assignment to __class__ has replaced. */
    struct Cell *class_cell; /* The `__class__` cell and the name of the class statement whose metaclass is running. */
    const Str *class_name;
    Object *class_builder;

    /* The collector. */
    Link young, old;
    int64_t collection_credit; /* Tracked objects that may be made before the next collection. */
    size_t old_count, promoted_count;
    size_t collection_bytes; /* Having this much memory in use also starts a collection. */
    bool collector_enabled, collecting;
    bool finishing; /* No more script code runs. */
    uint32_t destruction_depth;
    Link *doomed;

    /* Modules and code. */
    const Library *library;
    Dict *modules, *builtins;
    List *path, *argv;
    Array(Module *) native_modules;      /* Those with a `finish`, which runs when the VM is freed. */
    Array(struct CodePlace) code_places; /* By the code number in a Site. */
    uint32_t vacant_code_place;

    /* Finding bugs: see interpreter/tracing.h. */
    Value tracer;
    Site disarmed;
    bool is_in_tracer, traces_tests;
    bool keeps_locals;     /* A traceback keeps the variables of the user's frames. */
    bool shows_assertions; /* As in CompileOptions, for what is compiled from now on. */

    /* The host's side. */
    unsigned grants;
    struct Bundle *bundle; /* NULL, or files that scripts may read with no grant: see files/bundle.h. */
    struct Mapping *mappings;
    void (*write)(void *context, Stream stream, const char *bytes, size_t length); /* NULL is stdout and stderr. */
    void *write_context;
    void (*report_unraisable)(VM *vm); /* Shows and clears an exception from a __del__. May be NULL. */
    /* Asked for a module that the library lacks. Gives None if the host lacks it too, its source, or the module. */
    Value (*find_module)(VM *vm, Str *name);
    void *host;

    /* The tensor library's side. `finish_runtime` runs when every object has been freed. While `barrier` is set, it
     * is called on entering and on leaving a `try` that has handlers, or a `with`, in the user's code. */
    struct {
        int threads; /* Zero is one. */
        int device;  /* 0 leaves it to the script, 1 is the CPU, and 2 the GPU. */
        bool graph_mode, stats;
    } tensor_options; /* From the host; read when the tensor library is first imported. */
    void *runtime;
    void (*finish_runtime)(VM *vm);
    bool (*barrier)(VM *vm);
};

/* The VM takes a copy of `allocator`, which must be fresh from allocator_init and may have limits set. */
VM *vm_new(const Allocator *allocator, const Library *library);
/* Gives the number of bytes that leaked: zero, but for a bug. */
size_t vm_free(VM *vm);

/* Borrowed. */
static inline Type *value_type(const VM *vm, Value value) {
    return value.tag == TAG_OBJECT ? value.object->type : vm->immediate_types[value.tag];
}

static inline const char *value_type_name(const VM *vm, Value value) {
    return value_type(vm, value)->name;
}

static inline bool vm_failed(const VM *vm) {
    return vm->exception != NULL;
}

/* The allocator's functions, raising MemoryError when they fail. */
MUST_CHECK static inline void *vm_allocate(VM *vm, size_t size) {
    void *block = memory_allocate(&vm->allocator, size);
    if (UNLIKELY(!block))
        vm_raise_out_of_memory(vm);
    return block;
}

static inline void vm_deallocate(VM *vm, void *block, size_t size) {
    memory_free(&vm->allocator, block, size);
}

/* Raises RecursionError if the C stack is nearly used up. C code that recurses on a script's data calls this. */
MUST_CHECK static inline bool vm_check_stack(VM *vm) {
    return LIKELY((uintptr_t)__builtin_frame_address(0) > vm->c_stack_floor) ||
           vm_fail(vm, RecursionError, "maximum recursion depth exceeded");
}

/* Sets the C stack's limit for the calling thread. A host does this whenever it enters the VM from outside. */
void vm_mark_stack(VM *vm);

bool vm_refuel(VM *vm);

static inline bool vm_has_fuel(VM *vm) {
    int32_t fuel = __atomic_load_n(&vm->fuel, __ATOMIC_RELAXED) - 1;
    __atomic_store_n(&vm->fuel, fuel, __ATOMIC_RELAXED);
    return fuel >= 0;
}

/* Counts one step, and fails after an interrupt or when the step budget is spent. Long native loops call this. */
MUST_CHECK static inline bool vm_poll(VM *vm) {
    return LIKELY(vm_has_fuel(vm)) || vm_refuel(vm);
}

/* The same once in many turns, for a loop whose turns take nanoseconds. */
MUST_CHECK static inline bool vm_poll_seldom(VM *vm, size_t turn) {
    return LIKELY(~turn % 1024) || vm_poll(vm);
}

/* Takes the steps for long work before it starts, and fails if the budget does not have them. */
MUST_CHECK bool vm_spend_steps(VM *vm, uint64_t steps);

/* If a collection is due, has the interpreter run it at its next poll. */
void vm_hasten_collection(VM *vm);

/* Makes the script raise KeyboardInterrupt. Safe in a signal handler and from any thread. */
void vm_interrupt(VM *vm);
/* Whether an interrupt has waited so long that work should be given up for it. For any thread. */
bool vm_interrupt_is_overdue(const VM *vm);
/* Once `steps` calls and loop turns have run, every further one raises TimeoutError. UINT64_MAX is no limit. */
void vm_set_step_budget(VM *vm, uint64_t steps);
void vm_set_recursion_limit(VM *vm, int32_t limit);

void vm_write(VM *vm, Stream stream, const char *bytes, size_t length);

/* Where the innermost frame of the user's own code is, passing over the library's. Zero if there is none. */
Site vm_site(const VM *vm);

/* For a type's `get_item` or `set_item`: how the user's own code is subscripting `object`, if it is. */
typedef enum Subscripting {
    SUBSCRIPTED_BY_LIBRARY,
    SUBSCRIPTED_NAMED,
    SUBSCRIPTED_UNNAMED, /* It is the value of an expression, to which nothing else refers. */
} Subscripting;
Subscripting vm_subscripting(const VM *vm, Value object);
/* False if the Site's code has been freed. `*filename` is borrowed. */
bool vm_locate_site(const VM *vm, Site site, const char **filename, SourceSpan *span);

/* The globals of the running script function, borrowed (NULL if none runs), and a dict of its locals. */
Dict *vm_globals(const VM *vm);
Value vm_locals(VM *vm);
/* `sys._getframe(depth)`: a record of where each running function is, with f_back, f_code and the rest. */
Value vm_frame_record(VM *vm, size_t depth);

/* The module with that absolute, dotted name, imported if need be. */
Value vm_import(VM *vm, const char *name);
/* `from module import name`: how C code reaches what is written in `.tc`. */
Value vm_import_from(VM *vm, const char *module, const char *name);
/* A new module with nothing but its name, not yet in `vm->modules`. */
Module *module_new(VM *vm, Str *name);

/* The plug-in that loads the user's CPython. C only starts it, and carries messages of plain values to and fro; the
 * scripts beside this file, which it holds as text, do the rest. See __init__.tc, and _cpython.pyi for these functions.
 *
 * CPython belongs to the process, so this is the one place with mutable globals. The GIL is free while the VM runs. */
#include "stdlib/_bridge/interface.h"
#include "stdlib/_bridge/libpython.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define BRIDGE_MODULES(X)                                                                                              \
    X(wire, IN_BOTH)                                                                                                   \
    X(values, IN_BOTH)                                                                                                 \
    X(proxies, IN_BOTH)                                                                                                \
    X(containers, IN_BOTH)                                                                                             \
    X(errors, IN_BOTH)                                                                                                 \
    X(arrays, IN_BOTH)                                                                                                 \
    X(turns, IN_PYTHON)                                                                                                \
    X(in_python, IN_PYTHON)                                                                                            \
    X(in_tensorc, IN_TENSORC)

#define X(name, sides)                                                                                                 \
    __asm__(".pushsection .rodata\n" #name "_source: .incbin \"stdlib/_bridge/" #name ".tc\"\n.byte 0\n.popsection");  \
    extern const char name##_source[] __attribute__((visibility("hidden")));
BRIDGE_MODULES(X)
#undef X

static const BridgeModule modules[] = {{"_bridge", "__path__ = []", IN_BOTH},
#define X(name, sides) {"_bridge." #name, name##_source, sides},
                                       BRIDGE_MODULES(X)
#undef X
                                           {0}};

/* The memory of one of CPython's arrays, which the VM has on loan. */
typedef struct Loan {
    int64_t key;
    struct Loan *next;
} Loan;

static Python python;
static const Core *core;

static struct {
    VM *vm;
    PyObject *serve;   /* Answers the VM's requests. NULL until CPython has started, and once it has ended. */
    Value serve_in_vm; /* Answers CPython's. It is borrowed from the exchange in progress, and else empty. */
    Value kept;        /* What must outlive CPython. */
    Loan *repaid;
    struct sigaction host_interrupt;
} bridge;

static void release(VM *vm, Value value) {
    if (value.tag == TAG_OBJECT && --value.object->references == 0)
        core->object_destroy(vm, value.object);
}

/* ---- Messages. The scripts' own limit on recursion bounds their depth. ---- */

static PyObject *to_python(Value value) {
    const TypeSpec *spec = value.tag == TAG_OBJECT ? value.object->type->spec : NULL;
    if (value.tag == TAG_BOOL)
        return python.PyBool_FromLong(value.integer);
    if (value.tag == TAG_INT)
        return python.PyLong_FromLongLong(value.integer);
    if (value.tag == TAG_FLOAT)
        return python.PyFloat_FromDouble(value.number);
    if (spec == core->str_type)
        return python.PyUnicode_FromStringAndSize(as_str(value)->bytes, as_str(value)->length);
    if (spec == core->bytes_type)
        return python.PyBytes_FromStringAndSize(as_bytes(value)->bytes, as_bytes(value)->length);
    if (spec != core->tuple_type) {
        python.Py_IncRef(python._Py_NoneStruct);
        return python._Py_NoneStruct;
    }
    PyObject *tuple = python.PyTuple_New(as_tuple(value)->count);
    for (size_t i = 0; tuple && i < as_tuple(value)->count; i++) {
        PyObject *item = to_python(as_tuple(value)->items[i]);
        if (!item || python.PyTuple_SetItem(tuple, i, item) != 0) {
            python.Py_DecRef(tuple);
            return NULL;
        }
    }
    return tuple;
}

static Value from_python(VM *vm, PyObject *object) {
    PyObject *type = python.PyObject_Type(object);
    python.Py_DecRef(type);
    const char *bytes;
    ssize_t length;
    if (type == python.PyBool_Type)
        return value_bool(python.PyLong_AsLongLong(object));
    if (type == python.PyLong_Type)
        return value_int(python.PyLong_AsLongLong(object));
    if (type == python.PyFloat_Type)
        return value_float(python.PyFloat_AsDouble(object));
    if (type == python.PyUnicode_Type && (bytes = python.PyUnicode_AsUTF8AndSize(object, &length)))
        return core->str_new(vm, bytes, length);
    if (type == python.PyBytes_Type && python.PyBytes_AsStringAndSize(object, &bytes, &length) == 0)
        return core->bytes_new(vm, bytes, length);
    if (type != python.PyTuple_Type)
        return VALUE_NONE;
    Tuple *tuple = core->tuple_new(vm, python.PyTuple_Size(object));
    for (size_t i = 0; tuple && i < tuple->count; i++) {
        tuple->items[i] = from_python(vm, python.PyTuple_GetItem(object, i));
        if (value_is_empty(tuple->items[i])) {
            release(vm, value_object(tuple));
            return VALUE_EMPTY;
        }
    }
    return value_object(tuple);
}

/* An operation's own exceptions travel in replies. These two are for those that strike the bridge's code. */
static Value raise_from_python(VM *vm) {
    if (python.PyErr_ExceptionMatches(*python.PyExc_RecursionError)) {
        python.PyErr_Clear();
        return core->vm_raise(vm, RecursionError, "maximum recursion depth exceeded in Python");
    }
    python.PyErr_WriteUnraisable(NULL);
    return core->vm_raise(vm, RuntimeError, "the bridge to Python failed");
}

static PyObject *raise_from_vm(VM *vm) {
    if (core->vm_exception_is(vm, KeyboardInterrupt))
        python.PyErr_SetString(*python.PyExc_KeyboardInterrupt, "");
    else if (core->vm_exception_is(vm, RecursionError))
        python.PyErr_SetString(*python.PyExc_RecursionError, "maximum recursion depth exceeded in tensorc");
    else
        python.PyErr_SetString(*python.PyExc_RuntimeError, vm->exception->header.type->name);
    core->vm_clear_exception(vm);
    return NULL;
}

NATIVE(exchange) {
    if (!bridge.serve)
        return core->vm_raise(vm, RuntimeError, "Python is not running");
    fflush(stdout); /* A child process would print what is waiting too late, or twice. */
    Value outer = bridge.serve_in_vm;
    bridge.serve_in_vm = args[1];
    int gil = python.PyGILState_Ensure();
    PyObject *request = to_python(args[0]);
    PyObject *reply = request ? python.PyObject_CallFunctionObjArgs(bridge.serve, request, NULL) : NULL;
    Value result = reply ? from_python(vm, reply) : raise_from_python(vm);
    python.Py_DecRef(request);
    python.Py_DecRef(reply);
    python.PyGILState_Release(gil);
    bridge.serve_in_vm = outer;
    return result;
}

/* The caller may be any of CPython's threads, and so have another stack. */
static Value call_on_this_thread(VM *vm, Value callee, Value argument) {
    uintptr_t floor = vm->c_stack_floor, thread = vm->c_stack_thread, bottom = vm->c_stack_bottom;
    if (!vm->c_stack_limit || thread != (uintptr_t)pthread_self())
        core->vm_mark_stack(vm);
    Value result = core->value_call(vm, callee, &argument, 1, NULL);
    vm->c_stack_floor = floor;
    vm->c_stack_thread = thread;
    vm->c_stack_bottom = bottom;
    return result;
}

static PyObject *exchange_from_python(PyObject *self UNUSED, PyObject *message) {
    if (value_is_empty(bridge.serve_in_vm)) {
        python.PyErr_SetString(*python.PyExc_RuntimeError, "the tensorc script has ended");
        return NULL;
    }
    VM *vm = bridge.vm;
    Value request = from_python(vm, message);
    void *thread = python.PyEval_SaveThread();
    Value reply = value_is_empty(request) ? request : call_on_this_thread(vm, bridge.serve_in_vm, request);
    fflush(stdout);
    python.PyEval_RestoreThread(thread);
    PyObject *result = value_is_empty(reply) ? raise_from_vm(vm) : to_python(reply);
    release(vm, request);
    release(vm, reply);
    return result;
}

/* ---- Arrays ---- */

/* This runs inside the tensor library, where neither side's code may. */
static void repay(void *context) {
    Loan *loan = context;
    if (!bridge.serve) {
        free(loan);
        return;
    }
    loan->next = bridge.repaid;
    bridge.repaid = loan;
}

NATIVE(borrow) {
    Dtype dtype;
    Shape shape, steps;
    if (!core->value_to_dtype(vm, args[1], &dtype) || !core->value_to_shape(vm, args[2], &shape) ||
        !core->value_to_shape(vm, args[3], &steps))
        return VALUE_EMPTY;
    Loan *loan = malloc(sizeof *loan);
    if (!loan)
        return core->vm_raise(vm, MemoryError, "out of memory");
    loan->key = args[0].integer;
    uint64_t error_count = vm_host(vm)->error_count;
    void *elements = (void *)(intptr_t)args[4].integer; /* NOLINT(performance-no-int-to-ptr) */
    tc_value tensor = TC_NONE;
    tc_status status =
        core->tc_wrap_tensor(vm, (tc_dtype)dtype, shape.rank, shape.sizes, steps.sizes, elements, repay, loan, &tensor);
    if (status != TC_OK)
        repay(loan);
    return core->callback_outcome(vm, "borrow", status, tensor, error_count);
}

static int64_t pop_repaid(void) {
    Loan *loan = bridge.repaid;
    int64_t key = loan->key;
    bridge.repaid = loan->next;
    free(loan);
    return key;
}

NATIVE(take_repaid) {
    size_t length = 0;
    for (const Loan *loan = bridge.repaid; loan; loan = loan->next)
        length++;
    Tuple *keys = core->tuple_new(vm, length);
    for (size_t i = 0; keys && i < length && bridge.repaid; i++)
        keys->items[i] = value_int(pop_repaid());
    return value_object(keys);
}

/* ---- Starting and ending ---- */

/* Its symbols are global, since extension modules look for them there. */
static bool load_python(const char *file) {
    static const char *const names[] = {
#define X(result, name, ...) #name,
        PYTHON_FUNCTIONS(X)
#undef X
#define X(name) #name,
            PYTHON_OBJECTS(X) PYTHON_VARIABLES(X)
#undef X
    };
    void *library = dlopen(file, RTLD_NOW | RTLD_GLOBAL), *symbol = library;
    for (size_t i = 0; symbol && i < COUNT_OF(names); i++) {
        symbol = dlsym(library, names[i]);
        memcpy((char *)&python + i * sizeof symbol, (void *)&symbol, sizeof symbol);
    }
    return symbol;
}

/* Gives the function that answers requests. */
static PyObject *run_python_side(void) {
    static const PyMethodDef definition = {"exchange", exchange_from_python, METH_O, NULL};
    PyObject *module = NULL;
    for (const BridgeModule *each = modules; each->name; each++) {
        if (!(each->sides & IN_PYTHON))
            continue;
        PyObject *code = python.Py_CompileString(each->source, each->name, PY_FILE_INPUT);
        python.Py_DecRef(module);
        module = code ? python.PyImport_ExecCodeModule(each->name, code) : NULL;
        python.Py_DecRef(code);
        if (!module)
            return NULL;
    }
    PyObject *start = python.PyObject_GetAttrString(module, "start");
    PyObject *sender = start ? python.PyCFunction_NewEx(&definition, NULL, NULL) : NULL;
    PyObject *serve = sender ? python.PyObject_CallFunctionObjArgs(start, sender, NULL) : NULL;
    python.Py_DecRef(sender);
    python.Py_DecRef(start);
    python.Py_DecRef(module);
    return serve;
}

static void interrupt_both(int number) {
    bridge.host_interrupt.sa_handler(number);
    python.PyErr_SetInterrupt();
}

/* Takes Ctrl-C back from CPython. If the host catches it, CPython hears of it too, so that a long call is stopped. */
static void share_interrupts(void) {
    struct sigaction action = bridge.host_interrupt;
    if (!(action.sa_flags & SA_SIGINFO) && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
        action.sa_handler = interrupt_both;
    sigaction(SIGINT, &action, NULL);
}

NATIVE(start) {
    if (dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
        return core->vm_raise(vm, RuntimeError, "this process has a Python of its own");
    if (!load_python(as_bytes(args[0])->bytes))
        return core->vm_raise(vm, RuntimeError,
                              "its shared library cannot be loaded (Debian has it in libpython3-dev): %s", dlerror());
    const wchar_t *program = python.Py_DecodeLocale(as_bytes(args[1])->bytes, NULL); /* CPython keeps it. */
    if (!program)
        return core->vm_raise(vm, MemoryError, "out of memory");
    sigaction(SIGINT, NULL, &bridge.host_interrupt);
    python.Py_SetProgramName(program); /* From this it finds a virtual environment. */
    python.Py_InitializeEx(false);
    bridge.serve = run_python_side();
    Value result = bridge.serve ? VALUE_NONE : raise_from_python(vm);
    bridge.kept = value_retain(args[2]);
    share_interrupts();
    python.PyEval_SaveThread();
    return result;
}

static bool claim(VM *vm, const Core *functions) {
    VM *none = NULL;
    if (!__atomic_compare_exchange_n(&bridge.vm, &none, vm, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return false;
    core = functions;
    return true;
}

/* Finalizing closes the files that packages have left open. */
static void finish(VM *vm) {
    if (bridge.serve) {
        struct sigaction action;
        sigaction(SIGINT, &(struct sigaction){.sa_handler = SIG_IGN}, &action);
        python.PyGILState_Ensure();
        python.Py_DecRef(bridge.serve);
        bridge.serve = NULL;
        python.Py_FinalizeEx();
        sigaction(SIGINT, action.sa_handler == interrupt_both ? &bridge.host_interrupt : &action, NULL);
    }
    while (bridge.repaid)
        pop_repaid();
    release(vm, value_take(&bridge.kept));
}

extern const Bridge tensorc_python_bridge;
__attribute__((visibility("default"))) const Bridge tensorc_python_bridge = {
    .claim = claim,
    .finish = finish,
    .functions = (const NativeSpec[]){{"start", start, "library: bytes, executable: bytes, kept"},
                                      {"exchange", exchange, "message: tuple, serve"},
                                      {"borrow", borrow, "key: int, dtype, shape, steps, address: int"},
                                      {"take_repaid", take_repaid, ""},
                                      {0}},
    .modules = modules,
};

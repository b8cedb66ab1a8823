/* The part of CPython's stable ABI that the bridge uses. It is declared here and looked up at run time, so that the
 * build needs no Python, and one plug-in serves every version. No struct of CPython's is looked into. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <wchar.h>

typedef struct PyObject PyObject;

typedef struct PyMethodDef {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *argument);
    int flags;
    const char *doc;
} PyMethodDef;

enum { METH_O = 8, PY_FILE_INPUT = 257 };

#define PYTHON_FUNCTIONS(X)                                                                                            \
    X(int, Py_IsInitialized, void)                                                                                     \
    X(wchar_t *, Py_DecodeLocale, const char *, size_t *)                                                              \
    X(void, Py_SetProgramName, const wchar_t *)                                                                        \
    X(void, Py_InitializeEx, int)                                                                                      \
    X(int, Py_FinalizeEx, void)                                                                                        \
    X(void, Py_IncRef, PyObject *)                                                                                     \
    X(void, Py_DecRef, PyObject *)                                                                                     \
    X(PyObject *, Py_CompileString, const char *, const char *, int)                                                   \
    X(PyObject *, PyImport_ExecCodeModule, const char *, PyObject *)                                                   \
    X(PyObject *, PyCFunction_NewEx, const PyMethodDef *, PyObject *, PyObject *)                                      \
    X(PyObject *, PyObject_GetAttrString, PyObject *, const char *)                                                    \
    X(PyObject *, PyObject_CallFunctionObjArgs, PyObject *, ...)                                                       \
    X(PyObject *, PyObject_Type, PyObject *)                                                                           \
    X(PyObject *, PyBool_FromLong, long)                                                                               \
    X(PyObject *, PyLong_FromLongLong, long long)                                                                      \
    X(long long, PyLong_AsLongLong, PyObject *)                                                                        \
    X(PyObject *, PyFloat_FromDouble, double)                                                                          \
    X(double, PyFloat_AsDouble, PyObject *)                                                                            \
    X(PyObject *, PyUnicode_FromStringAndSize, const char *, ssize_t)                                                  \
    X(const char *, PyUnicode_AsUTF8AndSize, PyObject *, ssize_t *)                                                    \
    X(PyObject *, PyBytes_FromStringAndSize, const char *, ssize_t)                                                    \
    X(int, PyBytes_AsStringAndSize, PyObject *, const char **, ssize_t *)                                              \
    X(PyObject *, PyTuple_New, ssize_t)                                                                                \
    X(ssize_t, PyTuple_Size, PyObject *)                                                                               \
    X(PyObject *, PyTuple_GetItem, PyObject *, ssize_t)                                                                \
    X(int, PyTuple_SetItem, PyObject *, ssize_t, PyObject *)                                                           \
    X(void, PyErr_SetString, PyObject *, const char *)                                                                 \
    X(int, PyErr_ExceptionMatches, PyObject *)                                                                         \
    X(void, PyErr_Clear, void)                                                                                         \
    X(void, PyErr_WriteUnraisable, PyObject *)                                                                         \
    X(void, PyErr_SetInterrupt, void)                                                                                  \
    X(int, PyGILState_Ensure, void)                                                                                    \
    X(void, PyGILState_Release, int)                                                                                   \
    X(void *, PyEval_SaveThread, void)                                                                                 \
    X(void, PyEval_RestoreThread, void *)

/* Objects, and variables that point to objects. */
#define PYTHON_OBJECTS(X)                                                                                              \
    X(_Py_NoneStruct) X(PyBool_Type) X(PyLong_Type) X(PyFloat_Type) X(PyUnicode_Type) X(PyBytes_Type) X(PyTuple_Type)
#define PYTHON_VARIABLES(X) X(PyExc_RuntimeError) X(PyExc_KeyboardInterrupt) X(PyExc_RecursionError)

typedef struct Python {
#define X(result, name, ...) result (*name)(__VA_ARGS__);
    PYTHON_FUNCTIONS(X)
#undef X
#define X(name) PyObject *name;
    PYTHON_OBJECTS(X)
#undef X
#define X(name) PyObject **name;
    PYTHON_VARIABLES(X)
#undef X
} Python;

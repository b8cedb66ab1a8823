/* Interned strings, and the names that the VM itself looks up: `NAME(vm, __init__)`. */
#pragma once

#include "vm/object/object.h"

/* clang-format off */

/* Special methods that stand for a slot, or that the VM must know a class to have. The operators come first. */
#define SPECIAL_NAMES(X)                                                                                               \
    X(__neg__) X(__pos__) X(__invert__) X(__abs__) X(__index__) X(__int__) X(__float__)                                \
    X(__lt__) X(__le__) X(__eq__) X(__ne__) X(__gt__) X(__ge__)                                                        \
    X(__repr__) X(__str__) X(__hash__) X(__bool__) X(__len__) X(__getitem__) X(__setitem__) X(__delitem__)             \
    X(__contains__) X(__iter__) X(__next__) X(__call__) X(__getattribute__) X(__setattr__) X(__delattr__)              \
    X(__class__)                                                                                                       \
    X(__get__) X(__set__) X(__delete__) X(__getattr__) X(__del__) X(__instancecheck__) X(__new__) X(__init__)

#define OTHER_NAMES(X)                                                                                                 \
    X(__abstractmethods__) X(__all__) X(__annotations__) X(__bases__) X(__builtins__) X(__class_getitem__)             \
    X(__dict__) X(__dir__) X(__doc__) X(__enter__) X(__exit__) X(__file__) X(__format__) X(__init_subclass__)          \
    X(__missing__) X(__module__) X(__mro_entries__) X(__name__) X(__package__) X(__path__)                             \
    X(__prepare__) X(__qualname__) X(__reversed__) X(__set_name__) X(__slots__) X(__subclasscheck__)                   \
    X(__adapt__) X(__import__) X(__unlisted__) X(mro)                                                                  \
    X(close) X(keys) X(metaclass) X(name) X(obj) X(send) X(throw) X(value) X(write)

typedef enum NameId {
    NAME_FIRST_BINARY = 0, /* __add__ and the rest, in BinaryOperator's order; then __radd__; then __iadd__. */
    NAME_FIRST_REFLECTED = BINARY_COUNT,
    NAME_FIRST_IN_PLACE = 2 * BINARY_COUNT,
    NAME_LAST_IN_PLACE = 3 * BINARY_COUNT - 2,
#define X(name) NAME_##name,
    SPECIAL_NAMES(X)
    OTHER_NAMES(X)
#undef X
    NAME_COUNT,
    SPECIAL_COUNT = NAME___init__ + 1,
} NameId;
/* clang-format on */

#define NAME(vm, name) ((vm)->names[NAME_##name])

/* The one Str with this text, borrowed: it lives as long as the VM. NULL when memory is out. */
Str *vm_intern(VM *vm, const char *bytes, size_t length);
Str *vm_intern_text(VM *vm, const char *text);

/* The interned twin of `text` if there is one, and else `text`. Borrowed. */
Str *vm_prefer_interned(const VM *vm, Str *text);

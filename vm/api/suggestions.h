/* "Did you mean", for names, attributes and keywords that are not found. */
#pragma once

#include "vm/types/types.h"

/* The nearest spelling of the name that the exception is about, owned, or NULL. It may leave an exception. */
Str *suggest_name(VM *vm, ExceptionObject *exception);

/* An attribute of an exception or of a class; empty, with nothing pending, if it cannot be had. */
Value attribute_or_empty(VM *vm, const void *object, const char *name);

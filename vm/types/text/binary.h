/* What `bytes` and `bytearray` share, and `str` lacks. */
#pragma once

#include "vm/types/text/text.h"

#define BYTES_CONSTRUCTOR_SIGNATURE "source = _, encoding: str = _, errors: str = _"

/* The bytes that those arguments stand for. */
Value bytes_from_arguments(VM *vm, const Value *args, const char *type_name);
/* False once the view has been released. */
bool memoryview_span(Value view, ByteSpan *span);
Value bytes_repr(VM *vm, Value self);

NativeFunction bytes_method_decode, bytes_method_hex, bytes_method_from_hex;
NativeFunction bytes_method_make_table, bytes_method_translate;

/* clang-format off */
#define BINARY_METHODS                                                                                                 \
    {"decode", bytes_method_decode, "encoding: str = _, errors: str = _"},                                             \
    {"fromhex", bytes_method_from_hex, "string: str, /", NATIVE_CLASS_METHOD},                                         \
    {"hex", bytes_method_hex, "sep = _, bytes_per_sep: int = 1"},                                                      \
    {"maketrans", bytes_method_make_table, "frm, to, /", NATIVE_STATIC_METHOD},                                        \
    {"translate", bytes_method_translate, "table, /, delete = _"},                                                     \
    TEXT_METHODS
/* clang-format on */

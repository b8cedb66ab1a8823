/* Plain values and host arrays in a block that belongs to no VM, so that one VM can hand them to another. */
#pragma once

#include "vm/vm.h"

typedef struct Parcel Parcel;

/* NULL has raised. The caller frees it with `free`. */
Parcel *parcel_pack(VM *vm, Value value);
Value parcel_unpack(VM *vm, const Parcel *parcel);

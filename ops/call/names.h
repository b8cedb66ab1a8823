/* What messages and graph dumps call things. */
#pragma once

#include "ops/device/attributes.h"
#include "ops/device/primitives.h"

const char *primitive_name(Primitive primitive);

/* "sum", "max" and so on. */
const char *combine_name(Combine combine);

/* CHECK_INDEX also checks values that are no indices, so that a graph needs no flush for it and a GPU no wait. Its
 * input is then 1 if a value is at fault and else 0, its size is 1, and its axis is one of these. */
#pragma once

#include "ops/device/attributes.h"

typedef enum Requirement { REQUIRE_DIVISOR = UNSIGNED_AXIS - 1, REQUIRE_PROBABILITY = UNSIGNED_AXIS - 2 } Requirement;

/* The error of any CHECK_INDEX. */
static inline bool refuse_checked(Error *error, int64_t index, int axis, int64_t size) {
    if (axis == REQUIRE_DIVISOR)
        return error_set(error, ERROR_RUNTIME, "ZeroDivisionError: an integer is divided by 0");
    if (axis == REQUIRE_PROBABILITY)
        return error_set(error, ERROR_RUNTIME, "all elements of input and of target should be between 0 and 1");
    return refuse_index(error, index, axis, size);
}

/* What libFuzzer calls with each input. A fault is a sanitizer's report, a hang, or a call to abort. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What the stand-in for NVRTC gives as a cubin: this header, then a shared object for the host. */
#pragma once

#include <stdint.h>

#define IMAGE_MAGIC "emulated"

typedef struct ImageHeader {
    char magic[8];
    uint32_t architecture, size;
} ImageHeader;

/* Host blocks that are cut, one after another, from huge pages.
 *
 * A model's weights are hundreds of blocks that are each smaller than a huge page, or end within one. On small pages
 * one core reads them at 18 GB/s, and on huge ones at 24. Each block still goes back to the system by itself. */
#pragma once

#include "lang/base/allocator.h"

/* What is left of the latest mapping. It starts as zeros. */
typedef struct Pages {
    char *next, *end;
} Pages;

/* Whether blocks of this size are cut so. */
bool pages_suit(const Allocator *allocator, size_t size);

/* Charged to the allocator. NULL if it or the system refuses. */
void *pages_allocate(Pages *pages, Allocator *allocator, size_t size);
void pages_free(Allocator *allocator, void *block, size_t size);

/* Gives back what is left. */
void pages_trim(Pages *pages);

/* The ways to see the same elements under another layout. */
#pragma once

#include "ops/layout/layout.h"

typedef enum ViewKind {
    VIEW_RESHAPE,   /* To `shape`, in which one size may be -1. */
    VIEW_BROADCAST, /* To `shape`. */
    VIEW_PERMUTE,   /* Axis i is the source's `axes[i]`. Of `shape`, only the rank is read. */
    VIEW_SLICE,     /* Starts at index `starts[a]` on each axis `a` of the source. Axis i takes `shape.sizes[i]` steps
                       of `steps[i]` along the source's `axes[i]`, or is a new axis of size 1 if that is NEW_AXIS.
                       A source axis that is not named is dropped. */
    VIEW_STRIDED, /* `shape`, with `steps` as strides and `starts[0]` as offset, over the source in row-major order. */
} ViewKind;

enum { NEW_AXIS = -1 };

typedef struct View {
    ViewKind kind;
    int8_t axes[MAX_RANK];
    Shape shape;
    int64_t steps[MAX_RANK], starts[MAX_RANK];
} View;

/* A slice that takes all of `source`, for the caller to narrow. */
void view_init_slice(View *view, const Shape *source);

/* The strided view that lies as `layout` does. */
void view_init_strided(View *view, const Layout *layout);

/* Checks `view` against the source's shape, and gives the shape that it makes. */
bool view_check(const View *view, const Shape *source, Shape *result, Error *error);

/* Fills in the offset and strides of `result`, whose shape came from view_check.
 * False if no layout will do, and the source has to be made dense first. */
bool view_apply(const View *view, const Layout *source, Layout *result);

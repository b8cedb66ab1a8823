/* How a convolution becomes a matmul with next to no copying.
 *
 * Part of the image is laid out, padded, as a sheet: one line for each channel and phase, where a phase holds every
 * stride-th element on each axis. In it, what one tap of the window meets at all feature positions is a single dense
 * run, at some offset. So the runs are the rows of a matrix, and the feature map is the weight times that matrix. The
 * feature map comes out as wide as the sheet, with unused positions at the end of each of its rows. Where too many
 * would be unused, an axis is unfolded: each of its taps gets a phase of its own. Unfolding every axis is the classic
 * im2col. */
#pragma once

#include "ops/cpu/cpu.h"

typedef struct SheetAxis {
    Slide slide;
    int64_t phases; /* Tap t is in phase t % phases, */
    int64_t shift;  /* and lies t / phases * shift further along it. */
    int64_t band;   /* How many feature positions a sheet covers. */
    int64_t extent; /* How many it is long. */
} SheetAxis;

typedef struct Sheet {
    SheetAxis axes[MAX_WINDOW_RANK];
    int band_axis; /* The one axis whose band may be less than its feature map. */
    int64_t batch, groups, image_channels, feature_channels; /* Channels of one group. */
    int64_t bunch;                                           /* How many images lie end to end in a line. */
    int64_t taps, phases, plane;                             /* Products over the axes. */
    int64_t reach;                                           /* The greatest offset of a tap within its line. */
    int64_t line_stride;
    int64_t bunches, bands; /* How many of each cover the batch. */
} Sheet;

/* What one sheet covers. */
typedef struct Part {
    int64_t group, first_image, images, first_position, positions; /* Positions are on the band's axis. */
    int64_t run;                                                   /* From its first feature position past its last. */
} Part;

/* Chooses the layout that should take least time for `primitive`. */
void sheet_plan(Sheet *sheet, const Window *window, Primitive primitive, const Operand *image,
                const Operand *feature_map, int lanes);

/* Parts are numbered by group, then bunch, then band. */
Part sheet_part(const Sheet *sheet, int64_t number);

/* Gives a tap's offset within its line, and which phase that is. */
int64_t sheet_locate_tap(const Sheet *sheet, int64_t tap, int64_t *phase);

/* These copy a part of an array into `lines`, with zeros where it has no element, or with `to_array` the other way.
 * Lines are added to the image, since phases and bands may overlap there. */
void sheet_move_image(const Cpu *cpu, const Sheet *sheet, const Part *part, const Operand *image, char *lines,
                      bool to_array);
void sheet_move_features(const Cpu *cpu, const Sheet *sheet, const Part *part, const Operand *feature_map, char *lines,
                         bool to_array);

/* A convolution or either adjoint, in float32 or float64, with something to sum over. */
Kernel cpu_convolve_sheets;

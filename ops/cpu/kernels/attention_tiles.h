/* What attention's forward and backward kernels share: one head's matrices, and the work on one tile of its scores. */
#pragma once

#include "ops/cpu/cpu.h"

enum {
    /* Two tiles of float32 scores take 100 KiB, and stay in the L2 cache beside the packed keys and values. Few rows
     * waste little work above a causal diagonal; many columns make a long sum for the matmul with the values. */
    TILE_QUERIES = 48,
    TILE_KEYS = 256,
    /* Not a power of two, so that a column of scores does not fall in one set of the L1 cache. */
    TILE_STRIDE = TILE_KEYS + 16,
};

/* What holds for all the heads of a task. */
typedef struct Heads {
    Cpu *cpu;
    const Task *task;
    const Attention *attention;
    const VectorKernels *kernels;
    Dtype dtype;  /* In which it is computed. */
    int64_t size; /* Of an element of that. */
    int64_t count, queries, keys, key_width, value_width;
} Heads;

void heads_describe(Heads *heads, Cpu *cpu, const Task *task);

/* The work of the forward pass for one tile of queries, against all the keys. */
static inline double tile_row_work(const Heads *heads) {
    double queries = (double)smaller(heads->queries, TILE_QUERIES) + 4;
    return queries * (double)heads->keys * (8 + (double)(heads->key_width + heads->value_width) / 3);
}

/* One head's matrix of an input. */
typedef struct HeadMatrix {
    Stream stream;
    Dtype dtype;
    int64_t width;
} HeadMatrix;

HeadMatrix head_matrix(const Heads *heads, int input, int64_t head);

/* Cuts a thread's scratch memory into buffers. Run on no memory, it measures how much they need. */
typedef struct Carver {
    char *memory;
    int64_t used;
} Carver;

static inline char *carve(Carver *carver, int64_t bytes) {
    char *buffer = carver->memory ? carver->memory + carver->used : NULL;
    carver->used += align_up(bytes);
    return buffer;
}

/* Room for `rows` of a matrix, whether they are dense, packed, or packed as columns. */
char *carve_rows(Carver *carver, const Heads *heads, int64_t rows, int64_t width);

/* Some rows of a matrix, dense and in the computing dtype: where they lie if they are so already, or else in `room`. */
Stream dense_rows(const Heads *heads, const HeadMatrix *matrix, Span rows, char *room);

/* The right side of a GEMM. */
typedef struct Panels {
    const char *address;
    int64_t stride, panel_stride;
    bool by_dots; /* Its columns are dense lines, `stride` apart. */
} Panels;

/* Dense rows, or their transposition, as the right side of a GEMM: packed into `room` unless that would not pay. */
Panels panels_of_rows(const Heads *heads, Stream rows, int64_t count, int64_t width, char *room);
Panels panels_of_transposed_rows(const Heads *heads, Stream rows, int64_t count, int64_t width, char *room);

/* c = a b, or with `adds` c += a b. */
typedef struct TileGemm {
    int64_t rows, columns, depth;
    Stream a, c;
    Panels b;
    bool adds;
} TileGemm;

void multiply_tile_gemm(const Heads *heads, TileGemm operands);

/* A rectangle of one head's scores. */
typedef struct Tile {
    int64_t head;
    Span queries, keys;
} Tile;

/* The buffers behind a ScoreTile. */
typedef struct ScoreRoom {
    char *values, *bias, *mask, *draws;
} ScoreRoom;

ScoreRoom carve_scores(Carver *carver, const Heads *heads);

/* How many of the tile's keys come before those that the band hides from all its queries. 0 if it hides them all. */
int64_t keys_in_band(const Heads *heads, const Tile *tile);

/* A tile's last keys, which its mask or a very low bias hides from all its queries. */
typedef struct HiddenKeys {
    int64_t first;  /* Counted from the tile's. */
    double ceiling; /* None of their scores is higher. */
} HiddenKeys;

HiddenKeys hidden_keys(const Heads *heads, const Tile *tile, const ScoreRoom *room);

/* Whether they have a weight of exactly 0 for each of `rows` queries with these statistics. */
bool hidden_keys_vanish(const Heads *heads, HiddenKeys hidden, const char *statistics, int64_t rows);

/* Multiplies the tile's queries by its keys, and fetches what goes with the products. */
ScoreTile score_tile(const Heads *heads, const Tile *tile, Stream queries, Panels keys, const ScoreRoom *room);

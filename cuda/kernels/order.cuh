/* The kernels that compare elements: the place of an extreme, sorting, top-k and searching. NaN is the largest value.
 */
#pragma once

#include "cuda/kernels/combine.cuh"

template <typename T> DEVICE bool is_less(T a, T b) {
    return a < b || (b != b && a == a);
}

template <typename T> struct Candidate {
    T value;
    Index position; /* Negative for no candidate. */
};

template <bool MINIMUM> struct Better {
    template <typename T> DEVICE bool beats(T a, T b) {
        return (MINIMUM ? a < b : a > b) || (a != a && b == b);
    }

    template <typename T> DEVICE Candidate<T> apply(Candidate<T> a, Candidate<T> b) {
        if (a.position < 0 || b.position < 0)
            return a.position < 0 ? b : a;
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.position < b.position) ? a : b;
    }
};

template <typename T, bool MINIMUM> DEVICE void arg_reduce(const ArgReduceArguments &a) {
    const Member member = member_of(a.teams);
    Index inner = member.row, outer = divide(&inner, a.inner);
    const T *line = (const T *)a.input + outer * a.teams.length * a.inner.size + inner;
    Candidate<Wide<T>> best = {0, -1};
    if (runs_pass(a.teams, 0))
        UNROLL_BY_FOUR FOR_EACH_IN_ROW(position, a.teams, member) {
            best = Better<MINIMUM>::apply(best, Candidate<Wide<T>>{widen(line[position * a.inner.size]), position});
        }
    best = combine_row<Better<MINIMUM>>(a.teams, member, best, 0, 0);
    if (runs_pass(a.teams, 1) && member.active && member.number == 0)
        a.output[member.row] = best.position;
}

/* How many of `count` sorted elements, `stride` apart, come before `value`; with `equals_too`, not after it. */
template <typename T>
DEVICE Index count_before(const T *sorted, Index count, Index stride, Wide<T> value, bool descending, bool equals_too) {
    Index low = 0;
    while (low < count) {
        Index middle = (low + count) >> 1;
        Wide<T> other = widen(sorted[middle * stride]);
        if ((descending != equals_too ? is_less(value, other) : is_less(other, value)) != equals_too)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

template <typename T> DEVICE void search_sorted(const SearchArguments &a) {
    FOR_EACH(item, a.count) {
        Index column = item, row = divide(&column, a.row_values);
        Wide<T> value = widen(((const T *)a.values)[item]);
        a.output[item] = count_before((const T *)a.sorted + row * a.length, a.length, 1, value, false, a.after_equals);
    }
}

/* One pass of a merge sort in which each element finds its own place, by counting those that go before it: the first
 * pass among the SORT_RUN elements around it, and each later one in the run that its own is merged with. */
template <typename T> DEVICE void sort_pass(const SortArguments &a) {
    const Index length = a.lines.length.size, stride = a.lines.inner.size;
    FOR_EACH(item, a.lines.count) {
        const Index position = line_point(a.lines, item).position, line = item - position * stride;
        const T *keys = (const T *)a.keys + line;
        const T key = keys[position * stride];
        Index place;
        if (a.run == 1) {
            const Index first = place = position & -(Index)SORT_RUN;
            for (Index other = first; other < first + SORT_RUN && other < length; other++)
                place += count_before(keys + other * stride, 1, 0, widen(key), a.descending, other < position);
        } else {
            const Index partner = (position & -a.run) ^ a.run;
            const Index count = length - partner < a.run ? length - partner : a.run;
            place = (position & ~a.run) +
                    count_before(keys + partner * stride, count, stride, widen(key), a.descending, partner < position);
        }
        ((T *)a.sorted_keys)[line + place * stride] = key;
        a.sorted_places[line + place * stride] = a.run == 1 ? position : a.places[item];
    }
}

/* A block's candidates for the first places of a stable sort. Sorted runs are doubled as in a bitonic sort, but once
 * they are `kept_size` long only the better half of each pair is merged, and the other dropped. */
template <typename T> struct Tournament {
    T keys[TOP_K_SLOTS];
    Index places[TOP_K_SLOTS]; /* Negative for no candidate. */

    __device__ __forceinline__ void put_in_order(int first, int second, bool descending) {
        const T key = keys[first], other = keys[second];
        const Index place = places[first], others_place = places[second];
        const Wide<T> before = widen(descending ? key : other), after = widen(descending ? other : key);
        const bool other_wins = is_less(before, after) || (!is_less(after, before) && others_place < place);
        if (others_place < 0 || (place >= 0 && !other_wins))
            return;
        keys[first] = other;
        keys[second] = key;
        places[first] = others_place;
        places[second] = place;
    }

    /* Joins the two sorted halves of every `size` slots, of which the first `kept` count. */
    __device__ __forceinline__ void merge(int size, int kept, bool descending) {
        const int run = size / 2 < kept ? size / 2 : kept, joined = size < kept ? size : kept;
        for (int pair = threadIdx.x; pair < TOP_K_SLOTS / size * run; pair += BLOCK_THREADS) {
            const int start = pair / run * size, step = pair & (run - 1);
            put_in_order(start + step, start + size / 2 + run - 1 - step, descending);
        }
        __syncthreads();
        NO_UNROLL for (int distance = run < joined ? run / 2 : joined / 2; distance > 0; distance /= 2) {
            for (int pair = threadIdx.x; pair < TOP_K_SLOTS / size * (joined / 2); pair += BLOCK_THREADS) {
                const int within = pair & (joined / 2 - 1), step = within & (distance - 1);
                const int first = pair / (joined / 2) * size + 2 * (within - step) + step;
                put_in_order(first, first + distance, descending);
            }
            __syncthreads();
        }
    }
};

/* The offset of element `position` of the line that a tile is part of, were the lines `length` long. */
DEVICE Index offset_in_line(const TopKArguments &a, Index line, Index length, Index position) {
    const Index outer = divide(&line, a.inner);
    return (outer * length + position) * a.inner.size + line;
}

template <typename T> DEVICE void top_k(const TopKArguments &a) {
    __shared__ Tournament<T> tournament;
    const Index first_tile = (Index)blockIdx.x * (TOP_K_SLOTS / a.tile_size);
    for (int slot = threadIdx.x; slot < TOP_K_SLOTS; slot += BLOCK_THREADS) {
        Index tile = first_tile + slot / a.tile_size;
        const bool has_tile = tile < a.tile_count;
        const Index line = divide(&tile, a.line_tiles), position = tile * a.tile_size + (slot & (a.tile_size - 1));
        const bool is_there = has_tile && position < a.length;
        const Index offset = is_there ? offset_in_line(a, line, a.length, position) : 0;
        tournament.keys[slot] = ((const T *)a.keys)[offset];
        tournament.places[slot] = !is_there ? -1 : a.places ? (Index)a.places[offset] : position;
    }
    __syncthreads();
    NO_UNROLL for (int size = 2; size <= a.tile_size; size *= 2) {
        tournament.merge(size, a.kept_size, a.descending);
    }
    for (int slot = threadIdx.x; slot < TOP_K_SLOTS; slot += BLOCK_THREADS) {
        Index tile = first_tile + slot / a.tile_size;
        const int rank = slot & (a.tile_size - 1);
        if (tile >= a.tile_count || rank >= a.count)
            continue;
        const Index line = divide(&tile, a.line_tiles);
        const Index offset = offset_in_line(a, line, a.line_tiles.size * a.count, tile * a.count + rank);
        ((T *)a.best_keys)[offset] = tournament.keys[slot];
        a.best_places[offset] = tournament.places[slot];
    }
}

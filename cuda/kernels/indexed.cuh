/* The kernels that follow an index. One that is out of range is reported, and its element is skipped or zero. */
#pragma once

#include "cuda/kernels/combine.cuh"

using IndexedPlace = Place<INDEXED_COUNT>;

/* The element at `offset` of the index, counted from the start of the axis, or -1. */
DEVICE Index read_index(const IndexedArguments &a, Index offset) {
    const IndexCheck &check = a.check;
    int64_t index = check.is_int64 ? ((const int64_t *)a.index)[offset] : ((const int32_t *)a.index)[offset];
    bool is_label = check.axis < 0;
    if (index >= (is_label ? 0 : -check.size) && index < check.size)
        return (Index)(index < 0 ? index + check.size : index);
    if (atomicCAS(&check.fault->raised, 0, 1) == 0) {
        check.fault->axis = check.axis;
        check.fault->index = index;
        check.fault->size = check.size;
        check.fault->site = check.site;
    }
    return -1;
}

/* Moves the table's offset to where the index points, if that is in range. */
DEVICE bool follow(const IndexedArguments &a, IndexedPlace *place) {
    Index index = read_index(a, place->offsets[INDEXED_INDEX]);
    place->offsets[INDEXED_TABLE] += index * a.along.strides[INDEXED_TABLE];
    return index >= 0;
}

DEVICE IndexedPlace locate_item(const IndexedArguments &a, Index item) {
    return locate(IndexedPlace{}, a.axes, (int)a.rank, item);
}

DEVICE void check_index(const IndexedArguments &a) {
    FOR_EACH(item, a.count) {
        Index index = read_index(a, item);
        ((int64_t *)a.values)[item] = index < 0 ? 0 : index;
    }
}

template <typename T> DEVICE void gather(const IndexedArguments &a) {
    FOR_EACH(item, a.count) {
        IndexedPlace place = locate_item(a, item);
        ((T *)a.values)[item] = follow(a, &place) ? ((const T *)a.table)[place.offsets[INDEXED_TABLE]] : T();
    }
}

/* Each thread takes a whole line, so no two meet. The axes leave out the indexed one. */
template <typename T, typename Target, typename Combine> DEVICE void scatter_lines(const IndexedArguments &a) {
    FOR_EACH(item, a.count) {
        const IndexedPlace line = locate_item(a, item);
        for (Index step = 0; step < a.along.size.size; step++) {
            IndexedPlace place = line;
            place.offsets[INDEXED_INDEX] += step * a.along.strides[INDEXED_INDEX];
            if (!follow(a, &place))
                continue;
            T value = ((const T *)a.values)[line.offsets[INDEXED_VALUES] + step * a.along.strides[INDEXED_VALUES]];
            Target *target = (Target *)a.table + place.offsets[INDEXED_TABLE];
            *target = Combine::apply(*target, cast<Target>(widen(value)));
        }
    }
}

template <typename Combine, typename Word, typename T> DEVICE void combine_words(T *target, T value) {
    if constexpr (is_same<Combine, Add> && is_float<T>) {
        atomicAdd(target, value);
    } else if constexpr (is_same<Combine, Add>) {
        atomicAdd((Word *)target, (Word)value);
    } else {
        Word seen = *(Word *)target, expected;
        do {
            expected = seen;
            seen = atomicCAS((Word *)target, expected, from_bytes<Word>(Combine::apply(from_bytes<T>(seen), value)));
        } while (seen != expected);
    }
}

/* Each thread takes one update. The target is real, and of 4 or 8 bytes. */
template <typename T, typename Target, typename Combine> DEVICE void scatter_atomically(const IndexedArguments &a) {
    FOR_EACH(item, a.count) {
        IndexedPlace place = locate_item(a, item);
        if (!follow(a, &place))
            continue;
        Target *target = (Target *)a.table + place.offsets[INDEXED_TABLE];
        Target value = cast<Target>(widen(((const T *)a.values)[place.offsets[INDEXED_VALUES]]));
        if constexpr (sizeof(Target) == 4)
            combine_words<Combine, uint32_t>(target, value);
        else
            combine_words<Combine, uint64_t>(target, value);
    }
}

/* Of several updates that set one place, the last wins. Three launches clear the votes, vote, and write. */
template <typename T> DEVICE void scatter_last(const IndexedArguments &a) {
    FOR_EACH(item, a.count) {
        IndexedPlace place = locate_item(a, item);
        if (!follow(a, &place))
            continue;
        int64_t *winner = a.winners + place.offsets[INDEXED_TABLE];
        if (a.pass == 0)
            *winner = 0;
        else if (a.pass == 1)
            atomicMax(winner, (int64_t)item);
        else if (*winner == item)
            ((T *)a.table)[place.offsets[INDEXED_TABLE]] = ((const T *)a.values)[place.offsets[INDEXED_VALUES]];
    }
}

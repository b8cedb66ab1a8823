/* The kernels that compare elements: the place of an extreme, sorting and searching. NaN is the largest value. */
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

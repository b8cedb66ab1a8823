/* The ways to combine values, on widened types, and how a team of threads combines a row. */
#pragma once

#include "cuda/kernels/prelude.cuh"

#define COMBINE_FAMILY(PRIMITIVE, family, T)                                                                           \
    DEVICE T apply(T a, T b) {                                                                                         \
        return formula_##PRIMITIVE##_##family(a, b);                                                                   \
    }

#define COMBINE_ORDERED(PRIMITIVE)                                                                                     \
    COMBINE_FAMILY(PRIMITIVE, boolean, bool)                                                                           \
    COMBINE_FAMILY(PRIMITIVE, int32, int32_t)                                                                          \
    COMBINE_FAMILY(PRIMITIVE, uint32, uint32_t)                                                                        \
    COMBINE_FAMILY(PRIMITIVE, int64, int64_t)                                                                          \
    COMBINE_FAMILY(PRIMITIVE, uint64, uint64_t)                                                                        \
    COMBINE_FAMILY(PRIMITIVE, float32, float)                                                                          \
    COMBINE_FAMILY(PRIMITIVE, float64, double)

#define COMBINE_ALL(PRIMITIVE)                                                                                         \
    COMBINE_ORDERED(PRIMITIVE)                                                                                         \
    COMBINE_FAMILY(PRIMITIVE, complex64, Complex64)                                                                    \
    COMBINE_FAMILY(PRIMITIVE, complex128, Complex128)

template <typename T> DEVICE T least() {
    if constexpr (is_float<T>)
        return -INFINITY;
    else
        return (T)(is_same<T, int32_t> || is_same<T, int64_t> ? 1ull << (8 * sizeof(T) - 1) : 0);
}

template <typename T> DEVICE T greatest() {
    if constexpr (is_float<T>)
        return INFINITY;
    else
        return (T) ~(uint64_t)least<T>();
}

struct Add {
    COMBINE_ALL(ADD)
    template <typename T> DEVICE T identity() {
        return {};
    }
};

struct Multiply {
    COMBINE_ALL(MULTIPLY)
    template <typename T> DEVICE T identity() {
        return cast<T>(1);
    }
};

struct Maximum {
    COMBINE_ORDERED(MAXIMUM)
    template <typename T> DEVICE T identity() {
        return least<T>();
    }
};

struct Minimum {
    COMBINE_ORDERED(MINIMUM)
    template <typename T> DEVICE T identity() {
        return greatest<T>();
    }
};

/* The sum of exp(x - peak), where the peak is the greatest x, with no pass to find that first. */
struct Exponentials {
    float peak, total;
    __device__ __forceinline__ operator float() const {
        return fabsf(peak) == INFINITY ? NAN : total; /* As subtracting that peak from itself would give. */
    }
};

struct AddExponentials {
    DEVICE Exponentials apply(Exponentials a, Exponentials b) {
        const float ratio = a.peak == b.peak ? 1 : expf(-fabsf(a.peak - b.peak));
        return a.peak >= b.peak ? Exponentials{a.peak, a.total + b.total * ratio}
                                : Exponentials{b.peak, a.total * ratio + b.total};
    }
    DEVICE Exponentials apply(Exponentials a, float x) {
        return apply(a, Exponentials{x, 1});
    }
    template <typename T> DEVICE Exponentials identity() {
        return {-INFINITY, 0};
    }
};

struct Set {
    template <typename T> DEVICE T apply(T, T b) {
        return b;
    }
};

/* A thread's place in its team. Threads beyond the last row stay for the barriers, with nothing to read or write. */
struct Member {
    Index row;
    int number, team_size;
    int spacing; /* From one member's thread to the next's. */
    uint32_t part;
    bool active;
};

DEVICE Member member_of(const Teams &teams) {
    int rows_log = BLOCK_THREADS_LOG - teams.size_log, thread = (int)threadIdx.x;
    Member member;
    member.team_size = 1 << teams.size_log;
    member.spacing = teams.across ? 1 << rows_log : 1;
    member.number = teams.across ? thread >> rows_log : thread & (member.team_size - 1);
    member.part = blockIdx.x / teams.tiles;
    member.row = ((Index)(blockIdx.x - member.part * teams.tiles) << rows_log) +
                 (teams.across ? thread & (member.spacing - 1) : thread >> teams.size_log);
    member.active = member.row < teams.rows;
    if (!member.active)
        member.row = 0;
    return member;
}

/* Visits a member's share of its row. */
#define FOR_EACH_IN_ROW(position, teams, member)                                                                       \
    for (Index position = (Index)member.part * member.team_size + member.number;                                       \
         position < (member.active ? teams.length : 0); position += (Index)teams.parts * member.team_size)

template <typename T> DEVICE T exchange_in_warp(T value, int distance) {
    struct Words {
        uint32_t words[(sizeof(T) + 3) / 4];
    };
    Words pieces = from_bytes<Words>(value);
    UNROLL for (int i = 0; i < (int)(sizeof pieces / 4); i++) {
        pieces.words[i] = __shfl_xor_sync(0xffffffffu, pieces.words[i], distance);
    }
    return from_bytes<T>(pieces);
}

/* Gives every member the combination of all their values. The whole block must call it. */
template <typename Combine, typename T> DEVICE T combine_in_team(const Member &member, T value) {
    static_assert(sizeof(T) <= sizeof(Slot), "a partial result must fit its slot");
    __shared__ T values[BLOCK_THREADS];
    int distance = member.spacing, span = member.spacing * member.team_size;
    NO_UNROLL for (; distance < span && distance < WARP_THREADS; distance *= 2) {
        value = Combine::apply(value, exchange_in_warp(value, distance));
    }
    if (distance >= span)
        return value;

    values[threadIdx.x] = value;
    __syncthreads();
    int first = (int)threadIdx.x & ~(span - distance);
    value = values[first];
    NO_UNROLL for (int other = distance; other < span; other += distance) {
        value = Combine::apply(value, values[first + other]);
    }
    __syncthreads();
    return value;
}

/* Finishes reduction number `slot` of a row, whose elements are read in `pass`. If the row is split, that launch
 * gives only a part's result and leaves it for the later launches, which give the whole. */
template <typename Combine, typename T>
DEVICE T combine_row(const Teams &teams, const Member &member, T value, int pass, int slot) {
    if (teams.parts == 1)
        return combine_in_team<Combine>(member, value);
    Slot *partials = (Slot *)teams.partials + ((int64_t)slot * teams.rows + member.row) * teams.parts;
    if (teams.pass > pass)
        NO_UNROLL for (uint32_t part = member.number; part < teams.parts; part += member.team_size) {
            value = Combine::apply(value, *(const T *)&partials[part]);
        }
    value = combine_in_team<Combine>(member, value);
    if (teams.pass == pass && member.active && member.number == 0)
        *(T *)&partials[member.part] = value;
    return value;
}

/* Whether this launch does the work of `pass`. One launch does them all unless rows are split. */
DEVICE bool runs_pass(const Teams &teams, int pass) {
    return teams.parts == 1 || teams.pass == pass;
}

DEVICE bool ends_after_pass(const Teams &teams, int pass) {
    return teams.parts > 1 && teams.pass == pass;
}

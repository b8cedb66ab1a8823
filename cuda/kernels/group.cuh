/* What the generated text of a group is written with. It first defines OPERANDS; LANES, how many neighbouring points
 * of the innermost axis a thread takes at a time; STRAIGHT_ROWS, whether a row is known to be one axis; and AXES, how
 * many its argument has room for. A kernel of several groups includes this in a namespace for each. */

struct GroupAxis {
    Divider size;
    Extent strides[OPERANDS];
};

struct GroupArguments {
    GroupHeader header;
    Slot operands[OPERANDS];
    GroupAxis axes[AXES];
};

using At = Place<OPERANDS>;

/* Aligned so that it moves in one or two instructions. */
template <typename T> struct alignas(sizeof(T) * LANES < 16 ? sizeof(T) * LANES : 16) Lanes { T lanes[LANES]; };

#define EACH_LANE UNROLL for (int lane = 0; lane < LANES; lane++)

DEVICE At locate_point(const GroupArguments &a, Index point) {
    return locate(At{}, a.axes, a.header.rank, point * LANES);
}

DEVICE At locate_row(const GroupArguments &a, Index row) {
    const int row_rank = STRAIGHT_ROWS ? 1 : a.header.row_rank;
    return a.header.rank > row_rank ? locate(At{}, a.axes + row_rank, a.header.rank - row_rank, row) : At{};
}

DEVICE At locate_in_row(const GroupArguments &a, const At &row, Index point) {
    return locate(row, a.axes, STRAIGHT_ROWS ? 1 : a.header.row_rank, point * LANES);
}

template <typename T> DEVICE T immediate(const GroupArguments &a, int operand) {
    return from_bytes<T>(a.operands[operand]);
}

template <typename T> DEVICE T &element(const GroupArguments &a, const At &at, int operand, int lane = 0) {
    return ((T *)a.operands[operand].address)[at.offsets[operand] + lane * a.axes[0].strides[operand]];
}

/* All the lanes of an operand that has them side by side, and aligned. */
template <typename T> DEVICE Lanes<T> &vector(const GroupArguments &a, const At &at, int operand) {
    return *(Lanes<T> *)&element<T>(a, at, operand);
}

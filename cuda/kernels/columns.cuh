/* How a group ends that sums columns. Its teams' rows are the columns, LANES to a thread, so that a warp reads
 * neighbouring memory. Where a column is split among blocks, a second launch sums their parts.
 * This is included after group.cuh, and as often. */

template <typename Combine, typename T>
DEVICE void finish_columns(const GroupArguments &a, const Member &member, Lanes<Wide<T>> totals, int slot,
                           int operand) {
    const Teams &teams = a.header.teams;
    EACH_LANE totals.lanes[lane] = combine_in_team<Combine>(member, totals.lanes[lane]);
    if (!member.active || member.number != 0)
        return;
    Wide<T> *parts = (Wide<T> *)((uint64_t *)teams.partials + (int64_t)slot * teams.rows * LANES * teams.parts);
    EACH_LANE {
        const int64_t column = (int64_t)member.row * LANES + lane;
        if (teams.parts == 1)
            ((T *)a.operands[operand].address)[column] = narrow<T>(totals.lanes[lane]);
        else
            parts[column * teams.parts + member.part] = totals.lanes[lane];
    }
}

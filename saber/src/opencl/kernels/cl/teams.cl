// Teams of work items that each take one row, and join what their members found in local memory.

// A team has `size` members, a power of two, whose numbers in the group are `spacing` apart. The spacing is 1 where a
// row lies side by side in memory, and the number of teams where neighbouring rows do.
typedef struct { int size, spacing; } Teams;

INLINE int member_of(Teams teams) {
    return get_local_id(0) / teams.spacing % teams.size;
}

INLINE int row_of(Teams teams) {
    const int item = get_local_id(0), team = item / (teams.spacing * teams.size) * teams.spacing + item % teams.spacing;
    return group_number() * (GROUP / teams.size) + team;
}

// Gives every member the `join` of all members' `value`s. The whole group must reach it.
#define JOIN_TEAM(value, join, shared, teams)                                                 \
    if (GROUP > 1) {                                                                          \
        const int item = get_local_id(0), member = member_of(teams);                          \
        shared[item] = value;                                                                 \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
        for (int gap = teams.size / 2; gap > 0; gap /= 2) {                                   \
            if (member < gap) shared[item] = join(shared[item], shared[item + gap * teams.spacing]); \
            barrier(CLK_LOCAL_MEM_FENCE);                                                     \
        }                                                                                     \
        value = shared[item - member * teams.spacing];                                        \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
    }

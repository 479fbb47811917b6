// What softmax and norm share: passes of a team over the runs of its row.

#define ADD(a, b) (a + b)

INLINE floats load_run(global const main_stored *from, Places at, Axis line, float filler) {
    const int left = left_on(line, at);
    float run[VECTOR];
    read_main(run, from, at.of[0], line.strides[0], left);
    if (left < VECTOR) EACH_LANE run[lane] = lane < left ? run[lane] : filler;
    return vload(0, run);
}

// Visits the member's runs as `at`.
#define EACH_RUN                                                                        \
    for (Places at = along(first, line, member_of(teams) * VECTOR); at.of[LINE] < end; \
         at = along(at, line, teams.size * VECTOR))

// Sets `total` to the `join` of `vector` over the whole row.
#define OVER_ROW(total, join, identity, vector)        \
    {                                                  \
        floats parts = identity;                       \
        EACH_RUN parts = join(parts, vector);          \
        float lanes[VECTOR];                           \
        vstore(parts, 0, lanes);                       \
        total = identity;                              \
        EACH_LANE total = join(total, lanes[lane]);    \
        JOIN_TEAM(total, join, shared, teams)          \
    }

INLINE floats square(floats x) {
    return x * x;
}

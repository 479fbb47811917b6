// A team takes one element of the result. The second coordinate is the row-major position among what is reduced.

typedef JOIN(TOTAL, _value) total_value;
// The runs that a member joins before it adds them to its total, which keeps long sums accurate.
#define BLOCK 64

#ifdef BEATS
typedef struct { total_value value; int position; } Total;
#define NOTHING (Total){IDENTITY, INT_MAX}
#define ELEMENT(x, position) (Total){x, position}
#define ANSWER(total) total.position

// The first NaN wins, and else the first extreme.
INLINE Total join(Total a, Total b) {
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    const bool ties = a.value == b.value || (a_is_nan && b_is_nan);
    return (ties ? a.position < b.position : a_is_nan || a.value BEATS b.value) ? a : b;
}
#else
typedef total_value Total;
#define NOTHING IDENTITY
#define ELEMENT(x, position) x
#define ANSWER(total) (IS_MEAN ? total / (total_value)count : total)
#define join(a, b) expression(true, a, b)
#endif

kernel GROUP_OF(GROUP) void ENTRY(
    ENTRY_BUFFERS, Places start, Walk rows, Walk runs, Axis line, Teams teams, int count
) {
    local Total shared[GROUP];
    const int row = row_of(teams), end = row < rows.count ? runs.count : 0;
    const Places first = advance(start, rows, row);
    Total total = NOTHING;
    for (int next = member_of(teams); next < end;) {
        Total parts[VECTOR];
        EACH_LANE parts[lane] = NOTHING;
        for (int taken = 0; taken < BLOCK && next < end; taken++, next += teams.size) {
            const Places at = advance(first, runs, next);
            const int left = left_on(line, at);
            main_value run[VECTOR];
            read_main(run, in0, at.of[0], line.strides[0], left);
            EACH_LANE {
                const Total element = ELEMENT(run[lane], at.of[LINE + 1] + lane * line.strides[LINE + 1]);
                parts[lane] = join(parts[lane], lane < left ? element : NOTHING);
            }
        }
        EACH_LANE total = join(total, parts[lane]);
    }
    JOIN_TEAM(total, join, shared, teams)
    if (row < rows.count && member_of(teams) == 0) out[first.of[OUT]] = encode_result(ANSWER(total));
}

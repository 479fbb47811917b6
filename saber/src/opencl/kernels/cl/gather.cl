// An item takes one run. Where no index changes along the line, it reads that as a run too.

kernel GROUP_OF(GROUP) void ENTRY(
    ENTRY_BUFFERS, Places start, Walk runs, Axis line, Indexed indexed, int copies_lines
) {
    const int item = item_number();
    if (item >= runs.count) return;
    const Places at = advance(start, runs, item);
    const int left = left_on(line, at);
    main_value run[VECTOR];
    if (copies_lines) {
        const int source = redirect(at.of[0], at, indexed, PASS_BUFFERS);
        read_main(run, in0, source, line.strides[0], source < 0 ? 0 : left);
    } else {
        EACH_LANE {
            const Places own = along(at, line, lane);
            const int source = lane < left ? redirect(own.of[0], own, indexed, PASS_BUFFERS) : -1;
            run[lane] = source < 0 ? 0 : in0[source];
        }
    }
    write_result(run, out, at.of[OUT], line.strides[OUT], left);
}

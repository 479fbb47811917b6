// An item takes one run. The axis of the taps moves through the indices and the weights.

kernel GROUP_OF(GROUP) void ENTRY(ENTRY_BUFFERS, Places start, Walk runs, Axis line, Axis taps, Indexed indexed) {
    const int item = item_number();
    if (item >= runs.count) return;
    const Places at = advance(start, runs, item);
    const int left = left_on(line, at);
    result_value sums[VECTOR];
    EACH_LANE {
        sums[lane] = 0;
        for (int tap = 0; tap < (lane < left ? taps.size : 0); tap++) {
            const Places own = along(along(at, line, lane), taps, tap);
            const int source = redirect(own.of[0], own, indexed, PASS_BUFFERS);
            if (source >= 0) sums[lane] += decode_main(in0[source]) * decode_main(in2[own.of[2]]);
        }
    }
    write_result(sums, out, at.of[OUT], line.strides[OUT], left);
}

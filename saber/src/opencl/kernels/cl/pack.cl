// Writes weights in the order of a walk, with zeros where a coordinate is past its end.

kernel GROUP_OF(GROUP) void ENTRY(ENTRY_BUFFERS, Places start, Places ends, Walk runs, Axis line) {
    const int item = item_number();
    if (item >= runs.count) return;
    const Places at = advance(start, runs, item);
    const int left = is_inside(at, ends, LINE + 1) ? left_on(line, at) : 0;
    main_value run[VECTOR];
    read_main(run, in0, at.of[0], line.strides[0], left);
    write_result(run, out, item * VECTOR, 1, VECTOR);
}

// A map or a copy. An item takes one run.

kernel GROUP_OF(GROUP) void ENTRY(BUFFERS, Places start, Walk runs, Axis line) {
    const int item = get_global_id(0);
    if (item < runs.count) finish(0.0f, advance(start, runs, item), line, PASS_BUFFERS);
}

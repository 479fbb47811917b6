// A map or a copy. An item takes one run.

kernel GROUP_OF(GROUP) void ENTRY(ENTRY_BUFFERS, Places start, Walk runs, Axis line) {
    const int item = item_number();
    if (item < runs.count) finish(0.0f, advance(start, runs, item), line, PASS_BUFFERS);
}

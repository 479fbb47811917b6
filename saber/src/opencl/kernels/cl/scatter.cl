// Writes updates over a copy of the data. Two updates can only meet if they share their positions on the axes that are
// not indexed, so an item takes all the updates at one such position, in order.

kernel GROUP_OF(GROUP) void ENTRY(ENTRY_BUFFERS, Places start, Walk apart, Walk ordered, Indexed indexed) {
    const int item = item_number();
    if (item >= apart.count) return;
    const Places first = advance(start, apart, item);
    for (int update = 0; update < ordered.count; update++) {
        const Places at = advance(first, ordered, update);
        const int target = redirect(at.of[OUT], at, indexed, PASS_BUFFERS);
        if (target < 0) return;
        out[target] = encode_result(expression(true PASS_STATUS, decode_main(out[target]), decode_main(in1[at.of[1]])));
    }
}

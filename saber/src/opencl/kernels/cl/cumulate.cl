// An item takes one line.

kernel GROUP_OF(GROUP) void ENTRY(ENTRY_BUFFERS, Places start, Walk lines, Axis line) {
    const int item = item_number();
    if (item >= lines.count) return;
    Places at = advance(start, lines, item);
    main_value total = 0;
    for (int position = 0; position < line.size; position++, at = along(at, line, 1)) {
        const main_value x = decode_main(in0[at.of[0]]);
        total = position == 0 ? x : expression(true PASS_STATUS, total, x);
        out[at.of[OUT]] = encode_result(total);
    }
}

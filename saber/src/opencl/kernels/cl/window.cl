// Depthwise convolutions and pools. An item takes a run of channels for PIXELS neighbours in a row of the result, which
// share their loads. The last WIDTH taps are unrolled, and `taps` walks the others.
//
// The second coordinate is the column of the result, and the later ones are the position in the image.

#define COLUMN (LINE + 1)
#define EACH_PIXEL UNROLL for (int pixel = 0; pixel < PIXELS; pixel++)
#if !IS_DEPTHWISE
#define ZERO_POINT 0
#endif

kernel GROUP_OF(GROUP) void ENTRY(
    ENTRY_BUFFERS, Places start, Places ends, Places padded_ends, Walk runs, Axis line,
    Walk taps, Axis column, Axis image_column
) {
    const int item = item_number();
    if (item >= runs.count) return;
    const Places first = advance(start, runs, item);
    wides totals[PIXELS];
    int counts[PIXELS];
    const WIDE zero_point = ZERO_POINT;
    EACH_PIXEL totals[pixel] = IDENTITY, counts[pixel] = 0;

    for (int tap = 0; tap < taps.count; tap++) {
        const Places row = advance(first, taps, tap);
#if IS_DEPTHWISE
        const int pitch = (line.size + VECTOR - 1) / VECTOR;
        wides weights[WIDTH];
        UNROLL for (int k = 0; k < WIDTH; k++)
            weights[k] = LOAD(WEIGHT, in1, (tap * WIDTH + k) * pitch + first.of[LINE] / VECTOR);
#endif
        UNROLL for (int offset = 0; offset < (PIXELS - 1) * STRIDE + WIDTH; offset++) {
            const Places at = along(row, image_column, offset);
            const bool exists = is_inside(at, ends, COLUMN + 1);
            bool is_counted = COUNTS_PADDING || exists;
            UNROLL for (int place = COLUMN + 1; place < PLACES; place++)
                is_counted &= at.of[place] < padded_ends.of[place];
            wides x = IDENTITY;
            if (exists) x = read_wides(in0, at.of[0], line.strides[0], left_on(line, at)) - zero_point;
            EACH_PIXEL {
                const int k = offset - pixel * STRIDE;
                if (k >= 0 && k < WIDTH) {
                    totals[pixel] = ACCUMULATE(totals[pixel], x, weights[k]);
                    counts[pixel] += is_counted;
                }
            }
        }
    }

    EACH_PIXEL {
        const Places at = along(first, column, pixel);
        const wides plain = IS_MEAN ? totals[pixel] / (WIDE)counts[pixel] : totals[pixel];
        if (at.of[COLUMN] < column.size) finish(plain, at, line, PASS_BUFFERS);
    }
}

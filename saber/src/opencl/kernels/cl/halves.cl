// What a product needs to multiply in `half`, and yet give the results of floats where that type has no room.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// An input or a partial sum that overflows leaves infinity or NaN in its total.
INLINE bool are_trusted(floats totals) {
    return all(isfinite(totals)) && any(fabs(totals) >= LEAST_TRUSTED);
}

// One run of one row, by its definition. A tap has `pitch` rows of the panel.
INLINE floats sum_in_floats(
    global const main_stored *image, Places source, Places ends, Walk taps, Axis channel,
    Panel panel, int pitch, int run
) {
    floats sum = 0.0f;
    for (int tap = 0; tap < taps.count; tap++) {
        const Places at = advance(source, taps, tap);
        const int channels = is_inside(at, ends, ROW + 1) ? channel.size : 0;
        for (int k = 0; k < channels; k++)
            sum += decode_main(image[at.of[0] + k * channel.strides[0]]) * weights_at(panel, tap * pitch + k, run, 0);
    }
    return sum;
}

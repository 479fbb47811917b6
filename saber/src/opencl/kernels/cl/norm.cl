// The variance takes a second pass, which keeps it right where the mean is large.

kernel GROUP_OF(GROUP) void ENTRY(ENTRY_BUFFERS, Places start, Walk rows, Axis line, Teams teams, float epsilon) {
    local float shared[GROUP];
    const int row = row_of(teams), end = row < rows.count ? line.size : 0;
    const Places first = advance(start, rows, row);
    float mean = 0.0f, squares;
#if IS_CENTRED
    OVER_ROW(mean, ADD, 0.0f, load_run(in0, at, line, 0.0f))
    mean /= line.size;
#endif
#define CENTRED (load_run(in0, at, line, mean) - mean)
    OVER_ROW(squares, ADD, 0.0f, square(CENTRED))
    const float scale = 1.0f / sqrt(squares / line.size + epsilon);
    EACH_RUN finish(CENTRED * scale, at, line, PASS_BUFFERS);
}

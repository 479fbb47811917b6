// The peak's own power of 1 would swallow small ones, so the logarithm counts those ones apart.

INLINE floats below_peak(floats x) {
    return x == 0.0f ? 0.0f : exp(x);
}

kernel GROUP_OF(GROUP) void ENTRY(ENTRY_BUFFERS, Places start, Walk rows, Axis line, Teams teams) {
    local float shared[GROUP];
    const int row = row_of(teams), end = row < rows.count ? line.size : 0;
    const Places first = advance(start, rows, row);
    float peak, total;
    OVER_ROW(peak, fmax, -INFINITY, load_run(in0, at, line, -INFINITY))
#define SHIFTED (load_run(in0, at, line, -INFINITY) - peak)
#if IS_LOG
    float peaks;
    OVER_ROW(total, ADD, 0.0f, below_peak(SHIFTED))
    OVER_ROW(peaks, ADD, 0.0f, (SHIFTED == 0.0f ? (floats)1.0f : (floats)0.0f))
    const float logarithm = log1p(total + (peaks - 1.0f));
    EACH_RUN finish(SHIFTED - logarithm, at, line, PASS_BUFFERS);
#else
    OVER_ROW(total, ADD, 0.0f, exp(SHIFTED))
    EACH_RUN finish(exp(SHIFTED) / total, at, line, PASS_BUFFERS);
#endif
}

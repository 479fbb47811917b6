// Applies the printed `expression` to runs. The EXTRAS are the inputs that only it reads.

#define READ_EXTRA(number, T)     \
    T##_value run##number[VECTOR]; \
    read_##T(run##number, in##number, at.of[number], line.strides[number], left);
#define LANE_OF_EXTRA(number, T) , run##number[lane]

// `plain` is a run of the primitive's own results, which a map does not have.
INLINE void evaluate(result_value *mapped, wides plain, Places at, Axis line, BUFFERS) {
    const int left = left_on(line, at);
    WIDE run[VECTOR];
    vstore(plain, 0, run);
    EXTRAS(READ_EXTRA)
#if !HAS_PLAIN
    EACH_LANE mapped[lane] = expression(lane < left PASS_STATUS PASS_PARAMETERS EXTRAS(LANE_OF_EXTRA));
#else
    EACH_LANE mapped[lane] =
        expression(lane < left PASS_STATUS PASS_PARAMETERS, to_plain(run[lane]) EXTRAS(LANE_OF_EXTRA));
#endif
}

INLINE void finish(wides plain, Places at, Axis line, BUFFERS) {
    result_value mapped[VECTOR];
    evaluate(mapped, plain, at, line, PASS_BUFFERS);
    write_result(mapped, out, at.of[OUT], line.strides[OUT], left_on(line, at));
}

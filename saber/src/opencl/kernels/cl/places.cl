// How a work item finds its elements. Every size and stride is an argument, so a program serves all sizes.
//
// A place is kept for each of the OPERANDS (the inputs, then the result) and for each of the COORDINATES. A coordinate
// moves along axes as a position in a buffer does, and tells how far into a line or an image the item is.

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b
#define GROUP_OF(threads) __attribute__((reqd_work_group_size(threads, 1, 1), vec_type_hint(JOIN(float, VECTOR))))

#define PLACES (OPERANDS + COORDINATES)
#define OUT (OPERANDS - 1)
// The first coordinate: the position on the line, which is the axis that vectors lie along.
#define LINE OPERANDS

typedef struct { int of[PLACES]; } Places;
// A multiplication by `magic` and a shift divide by `size`.
typedef struct { int size; uint magic; int shift; int strides[PLACES]; } Axis;
// `count` positions on `rank` nested axes, of which the innermost comes first.
typedef struct { int count, rank; Axis axes[AXES]; } Walk;

// The groups are numbered row by row in a grid, whose last row may have some to spare.
INLINE int group_number(void) {
    return get_group_id(1) * get_num_groups(0) + get_group_id(0);
}

INLINE int item_number(void) {
    return get_global_id(1) * get_global_size(0) + get_global_id(0);
}

INLINE int quotient(int index, Axis axis) {
    return (mul_hi((uint)index, axis.magic) + (uint)index) >> axis.shift;
}

INLINE Places along(Places at, Axis axis, int steps) {
    UNROLL for (int place = 0; place < PLACES; place++) at.of[place] += axis.strides[place] * steps;
    return at;
}

INLINE Places advance(Places at, Walk walk, int index) {
    UNROLL for (int axis = 0; axis < AXES; axis++) {
        if (axis < walk.rank) {
            const int outer = quotient(index, walk.axes[axis]);
            at = along(at, walk.axes[axis], index - outer * walk.axes[axis].size);
            index = outer;
        }
    }
    return at;
}

// Whether the coordinates from `first` on lie between zero and their ends.
INLINE bool is_inside(Places at, Places ends, int first) {
    bool inside = true;
    UNROLL for (int place = OPERANDS; place < PLACES; place++)
        inside &= place < first || (uint)at.of[place] < (uint)ends.of[place];
    return inside;
}

// The elements from `at` to the end of the line.
INLINE int left_on(Axis line, Places at) {
    return line.size - at.of[LINE];
}

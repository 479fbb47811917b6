// What gathers, scatters and resampling share. The EXTRAS are the integers.

// The size and the stride of the axis that each input indexes.
typedef struct { int sizes[OPERANDS], strides[OPERANDS]; } Indexed;

#define APPLY_INDEX(number, T)                                                     \
    {                                                                              \
        const long index = convert_long_sat(in##number[at.of[number]]);            \
        const long position = index < 0 ? index + indexed.sizes[number] : index;   \
        if (position < 0 || position >= indexed.sizes[number]) {                   \
            fail(index, indexed.sizes[number] PASS_STATUS);                        \
            return -1;                                                             \
        }                                                                          \
        place += (int)position * indexed.strides[number];                          \
    }

// `place`, moved along the indexed axes; -1 if an index is out of range.
INLINE int redirect(int place, Places at, Indexed indexed, BUFFERS) {
    EXTRAS(APPLY_INDEX)
    return place;
}

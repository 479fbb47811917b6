// Reading and writing each element type. A run is VECTOR neighbours on an axis, of which `left` may exist.
//
// For a type T, T_stored is an element in a buffer and T_value one in a register, and to_T rounds or wraps a value.

#define VECTOR_OF(type) JOIN(type, VECTOR)
#define vload JOIN(vload, VECTOR)
#define vstore JOIN(vstore, VECTOR)
typedef VECTOR_OF(float) floats;

// A GPU keeps an array in registers only if every loop over it is unrolled. A CPU would merely grow its code.
#if IS_GPU
#define IN_REGISTERS UNROLL
#else
#define IN_REGISTERS
#endif
#define EACH_LANE IN_REGISTERS for (int lane = 0; lane < VECTOR; lane++)

// Some compilers split a vload into single loads, as they cannot know its alignment.
#if ALIGNS_VECTORS
#define IS_WHOLE(at, stride, left) (stride == 1 && left >= VECTOR && at % VECTOR == 0)
#define LOAD_WHOLE(type, from) *(global const VECTOR_OF(type) *)(from)
#define STORE_WHOLE(type, vector, to) *(global VECTOR_OF(type) *)(to) = vector
#else
#define IS_WHOLE(at, stride, left) (stride == 1 && left >= VECTOR)
#define LOAD_WHOLE(type, from) vload(0, from)
#define STORE_WHOLE(type, vector, to) vstore(vector, 0, to)
#endif

#define TYPE(T, stored, value, decoded, encoded)                                                   \
    typedef stored T##_stored;                                                                     \
    typedef value T##_value;                                                                       \
    INLINE value decode_##T(stored x) { return decoded; }                                          \
    INLINE stored encode_##T(value x) { return encoded; }                                          \
    INLINE value to_##T(value x) { return decode_##T(encode_##T(x)); }                             \
    INLINE void read_##T(value *run, global const stored *from, int at, int stride, int left) {    \
        stored raw[VECTOR];                                                                        \
        if (IS_WHOLE(at, stride, left)) vstore(LOAD_WHOLE(stored, from + at), 0, raw);             \
        else if (stride == 0 && left >= VECTOR) vstore((VECTOR_OF(stored))(from[at]), 0, raw);     \
        else EACH_LANE raw[lane] = lane < left ? from[at + lane * stride] : 0;                     \
        EACH_LANE run[lane] = decode_##T(raw[lane]);                                               \
    }                                                                                              \
    INLINE void write_##T(const value *run, global stored *to, int at, int stride, int left) {     \
        stored raw[VECTOR];                                                                        \
        EACH_LANE raw[lane] = encode_##T(run[lane]);                                               \
        if (IS_WHOLE(at, stride, left)) STORE_WHOLE(stored, vload(0, raw), to + at);               \
        else EACH_LANE if (lane < left) to[at + lane * stride] = raw[lane];                        \
    }

INLINE ushort half_bits(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return bits;
}

INLINE ushort bfloat_bits(float x) {
    const uint bits = as_uint(x);
    return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A program expands only the types that it uses.
#define DEFINE_F64 TYPE(F64, double, double, x, x)
#define DEFINE_F32 TYPE(F32, float, float, x, x)
#define DEFINE_F16 TYPE(F16, ushort, float, vload_half(0, (const half *)&x), half_bits(x))
#define DEFINE_Bf16 TYPE(Bf16, ushort, float, as_float((uint)x << 16), bfloat_bits(x))
#define DEFINE_I64 TYPE(I64, long, long, x, x)
#define DEFINE_I32 TYPE(I32, int, int, x, x)
#define DEFINE_I16 TYPE(I16, short, short, x, x)
#define DEFINE_I8 TYPE(I8, char, char, x, x)
#define DEFINE_I4 TYPE(I4, char, char, x, ((x & 15) ^ 8) - 8)
#define DEFINE_I2 TYPE(I2, char, char, x, ((x & 3) ^ 2) - 2)
#define DEFINE_U64 TYPE(U64, ulong, ulong, x, x)
#define DEFINE_U32 TYPE(U32, uint, uint, x, x)
#define DEFINE_U16 TYPE(U16, ushort, ushort, x, x)
#define DEFINE_U8 TYPE(U8, uchar, uchar, x, x)
#define DEFINE_U4 TYPE(U4, uchar, uchar, x, x & 15)
#define DEFINE_U2 TYPE(U2, uchar, uchar, x, x & 3)
#define DEFINE_Bool TYPE(Bool, uchar, uchar, x, x != 0)
#define DEFINE(T) DEFINE_##T
TYPES(DEFINE)

// MAIN is the type of the first input.
typedef JOIN(MAIN, _stored) main_stored;
typedef JOIN(MAIN, _value) main_value;
typedef JOIN(RESULT, _stored) result_stored;
typedef JOIN(RESULT, _value) result_value;
#define decode_main JOIN(decode_, MAIN)
#define to_main JOIN(to_, MAIN)
#define read_main JOIN(read_, MAIN)
#define encode_result JOIN(encode_, RESULT)
#define write_result JOIN(write_, RESULT)

// What a primitive's own results are computed in.
#if MULTIPLIES_CODES
#define WIDE int
#define to_plain to_I32
#else
#define WIDE float
#define to_plain to_main
#endif
typedef VECTOR_OF(WIDE) wides;
#define CONVERT(type, vector) VECTOR_OF(JOIN(convert_, type))(vector)

INLINE wides read_wides(global const main_stored *from, int at, int stride, int left) {
    main_value run[VECTOR];
    read_main(run, from, at, stride, left);
    return CONVERT(WIDE, vload(0, run));
}

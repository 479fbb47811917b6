// What products and depthwise convolutions share: vectors of packed weights, and the zero point of codes.
// WEIGHT is the type of the second input.

#define VECTOR_AT(type, from, index) ((global const VECTOR_OF(type) *)(from))[index]
#define LOAD_F32(from, index) VECTOR_AT(float, from, index)
#define LOAD_F16(from, index) VECTOR_OF(vloada_half)(index, (global const half *)(from))
#define LOAD_Bf16(from, index) VECTOR_OF(as_float)(CONVERT(uint, VECTOR_AT(ushort, from, index)) << 16)
#define LOAD_I8(from, index) CONVERT(int, VECTOR_AT(char, from, index))
#define LOAD_U8(from, index) CONVERT(int, VECTOR_AT(uchar, from, index))
#define LOAD(T, from, index) JOIN(LOAD_, T)(from, index)

#if MULTIPLIES_CODES
#define ZERO_POINT in2[start.of[2]]
#else
#define ZERO_POINT 0
#endif

// Many GPUs multiply 24 bits four times as fast as 32.
#if MULTIPLIES_CODES && IS_GPU
#define MULTIPLY_ADD(left, right, sum) mad24((wides)(left), right, sum)
#else
#define MULTIPLY_ADD(left, right, sum) (sum + left * right)
#endif

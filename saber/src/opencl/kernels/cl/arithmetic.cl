// What printed expressions need beyond the functions of OpenCL C.

// The low 64 bits of a power or its inverse. Only 1 and -1 have an inverse that is not rounded to zero.
INLINE ulong integer_power(ulong base, ulong exponent, bool inverts) {
    ulong power = !inverts || base == 1 || base == ULONG_MAX;
    for (; exponent != 0; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

// A quotient may be 2.5 places off, which would round a tie of quantizing the wrong way. One step of Newton's mends it.
INLINE float divide(float a, float b) {
    const float rough = a / b;
#if ROUNDS_DIVISION
    return rough;
#else
    const float refined = rough + fma(-rough, b, a) / b;
    return isfinite(refined) && rough != 0.0f ? refined : rough;
#endif
}

// The low 64 bits of a float's whole part, which saturates at 128 bits.
#define LOW_BITS(x)                                    \
    (fabs(x) < 0x1p63f       ? (ulong)(long)x          \
     : !(fabs(x) < 0x1p127f) ? (x > 0 ? ULONG_MAX : 0) \
                             : (ulong)(fabs(x) - trunc(fabs(x) * 0x1p-64f) * 0x1p64f) * (x < 0 ? ULONG_MAX : 1))

// Straight from a double, which would be rounded twice on its way through a float.
#define HALF_OF_DOUBLE(x, bits) (vstore_half_rte(x, 0, (half *)&bits), vload_half(0, (const half *)&bits))

// The buffers that every kernel takes, and how one reports a value that it cannot compute with.

#if CAN_FAIL
#define STATUS , global int *status, int ticket
#define PASS_STATUS , status, ticket

// Keeps the first failure: an index that is outside an axis of `size`, or with a size of -1 a division by zero.
INLINE void fail(long index, int size STATUS) {
    if (atomic_cmpxchg(status, 0, ticket) == 0) vstore3((int3)(size, (int)index, (int)(index >> 32)), 0, status + 1);
}
#else
#define STATUS
#define PASS_STATUS
#endif

// The constants of the expression that are not printed into it.
#if PARAMETER_COUNT
typedef struct { float of[PARAMETER_COUNT]; } Parameters;
#define PARAMETERS , Parameters parameters
#define PASS_PARAMETERS , parameters
#else
#define PARAMETERS
#define PASS_PARAMETERS
#endif

// Only a kernel's own are `restrict`: Oclgrind cannot run what that leaves of an inlined function.
#define ENTRY_INPUT(number, T) global const T##_stored *restrict in##number,
#define INPUT(number, T) global const T##_stored *in##number,
#define PASS_INPUT(number, T) in##number,
#define ENTRY_BUFFERS INPUTS(ENTRY_INPUT) global result_stored *restrict out STATUS PARAMETERS
#define BUFFERS INPUTS(INPUT) global result_stored *out STATUS PARAMETERS
#define PASS_BUFFERS INPUTS(PASS_INPUT) out PASS_STATUS PASS_PARAMETERS

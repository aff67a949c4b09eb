// Primitives for NVIDIA's sm_90: one function for each operation of a schedule. They need no header.
//
// A wave is a warp and LDS is shared memory. A scoreboard waits for registers, so only fetches need a wait.

#define DEVICE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, WORKGROUPS_PER_UNIT)

typedef unsigned u32;
typedef unsigned long long u64;

constexpr int LANES = 32;

// ptxas orders instructions as it likes, `volatile` or not: it moves mma across a barrier, which undoes a ping-pong.
// It keeps their order round this instruction, which does nothing unless the next kernel is launched as a dependent.
DEVICE void stay_in_order() { asm volatile("griddepcontrol.launch_dependents;" : : : "memory"); }

DEVICE u32 lane_id() { return threadIdx.x % LANES; }
DEVICE u32 wave_id() { return __shfl_sync(~0u, threadIdx.x / LANES, 0); }
DEVICE u32 workgroup_id() { return blockIdx.x; }
DEVICE u64 clock_now() { return clock64(); }

template <int BYTES> DEVICE u32 lds_base() {
    extern __shared__ __align__(1024) char lds[];
    return (u32)__cvta_generic_to_shared(lds);
}

// ---- Registers ----

template <int WORDS> struct Vector {
    u32 word[WORDS];
};

typedef float Sum;

template <int COUNT> struct Values {
    Sum value[COUNT];
};

// The accumulators of one mma.
typedef Values<4> Sums;

// These keep the order of the PTX. ptxas has the last word between two fences.
DEVICE u32 placed(u32 value) {
    asm volatile("" : "+r"(value));
    return value;
}

DEVICE float placed(float value) {
    asm volatile("" : "+f"(value));
    return value;
}

template <class T> DEVICE T hidden(T value) { return value; }

// An empty assembly statement never reaches ptxas, which would work an address out again inside the loop. It cannot
// see through a shuffle of each lane with itself.
DEVICE void keep(u32& value) { value = __shfl_sync(~0u, value, lane_id()); }

template <int W> DEVICE void keep(Vector<W>& vector) {
#pragma unroll
    for (u32& word : vector.word) asm volatile("" : "+r"(word));
}

DEVICE int at_least(int bound) { return bound; }
DEVICE int beyond(int trip, int end) { return end; }

// The edge of a matrix that is smaller than the tile. If ptxas knew it, it would drop the MFMAs and reads for the sums
// beyond; gridDim.y is 1. Without the fence it prepares many stores at once, and spills.
DEVICE u32 limit(u32 size) {
    stay_in_order();
    return size * gridDim.y;
}

DEVICE void keep(Sums& sums) {
#pragma unroll
    for (float& value : sums.value) asm volatile("" : "+f"(value));
}

template <int W> DEVICE void declare(Vector<W>& vector) { vector = {}; }

// ---- Global memory ----

struct Source {
    const char* base;
};

DEVICE Source source(const char* base) { return {base}; }

// Lane l's bytes go straight to LDS at lds + lds_offset + l * BYTES, past the L1.
template <int BYTES>
DEVICE void fetch(u32 lds, int lds_offset, Source from, u32 lane_offset, u32 k_offset, u32 offset) {
    static_assert(BYTES == 16, "only a 16-byte cp.async can bypass the L1");
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(lds + lane_id() * BYTES + lds_offset), "l"(from.base + lane_offset + k_offset + offset)
                 : "memory");
}

// The same, but it reads nothing and brings zeros unless it is `wanted`.
template <int BYTES>
DEVICE void fetch(u32 lds, int lds_offset, Source from, u32 lane_offset, u32 k_offset, u32 offset, int wanted) {
    asm volatile("{.reg .pred past; setp.le.s32 past, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, past;}"
                 :
                 : "r"(lds + lane_id() * BYTES + lds_offset), "l"(from.base + lane_offset + k_offset + offset), "r"(wanted)
                 : "memory");
}

// 0 for a row past the end of a matrix that is smaller than the tile. If such rows took the last one again, all units
// would queue at the one slice of L2 that holds it, which can double the time.
DEVICE int if_row(u32 row, int rows, int wanted) { return rows > 0 && row < rows ? wanted : 0; }

// Where one fetch of the loop reads in the first K step of a trip. It keeps its registers: if ptxas worked the address
// out in spare ones, the next instruction to use those would wait until the fetch had left its queue.
struct Cursor {
    u64 at;
    u32 stride;
};

// The shuffle and gridDim.y, which is 1, change nothing. They hide the values from ptxas, so that it adds in place.
DEVICE Cursor cursor(Source from, u32 lane_offset, u32 offset, u32 k_offset, u32 stride) {
    return {__shfl_sync(~0u, (u64)from.base + lane_offset + offset + k_offset, lane_id()), stride * gridDim.y};
}

DEVICE void advance(Cursor& cursor) { asm volatile("add.u64 %0, %0, %1;" : "+l"(cursor.at) : "l"((u64)cursor.stride)); }

// Fetches from OFFSET bytes past the cursor. If no K step is `left`, it reads nothing and brings zeros.
template <int BYTES, int OFFSET> DEVICE void fetch(u32 lds, int lds_offset, const Cursor& from, int left) {
    asm volatile("{.reg .pred past; setp.le.s32 past, %3, 0; cp.async.cg.shared.global [%0], [%1 + %2], 16, past;}"
                 :
                 : "r"(lds + lane_id() * BYTES + lds_offset), "l"(from.at), "n"(OFFSET), "r"(left)
                 : "memory");
}

DEVICE void commit() { asm volatile("cp.async.commit_group;" : : : "memory"); }

template <int BYTES, int W>
DEVICE void load(Vector<W>& to, Source from, u32 lane_offset, u32 k_offset, u32 offset, int first = 0) {
    const char* address = from.base + lane_offset + k_offset + offset;
    u32* word = to.word + first;
    if constexpr (BYTES == 4) asm volatile("ld.global.b32 %0, [%1];" : "=r"(word[0]) : "l"(address) : "memory");
    else
        asm volatile("ld.global.cg.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                     : "l"(address)
                     : "memory");
}

// COUNT sums, from `first` on, to neighbouring elements.
template <int COUNT, int W> DEVICE void store(char* address, const Values<W>& sums, int first) {
    if constexpr (COUNT == 1) stay_in_order();  // or ptxas prepares all of them at once, and spills
    const float low = sums.value[first], high = sums.value[first + (COUNT > 1)];
#if defined(OUTPUT_F32)
    if constexpr (COUNT > 1) *(float2*)address = {low, high};
    else *(float*)address = low;
    if constexpr (COUNT > 2) store<COUNT - 2>(address + 8, sums, first + 2);
#else
    u32 pair;
#if defined(OUTPUT_BF16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
    if constexpr (COUNT > 1) *(u32*)address = pair;
    else *(unsigned short*)address = pair;
    if constexpr (COUNT > 2) store<COUNT - 2>(address + 4, sums, first + 2);
#endif
}

// ---- LDS ----

template <int BYTES, int W> DEVICE void lds_read(Vector<W>& to, u32 address, int offset, int first = 0) {
    static_assert(BYTES == 16, "ldmatrix.x4 fills four registers");
    u32* word = to.word + first;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                 : "r"(address + offset)
                 : "memory");
}

DEVICE void lds_read_transposed(Vector<4>& to, u32 address, int offset) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to.word[0]), "=r"(to.word[1]), "=r"(to.word[2]), "=r"(to.word[3])
                 : "r"(address + offset)
                 : "memory");
}

template <int BYTES, int W> DEVICE void lds_write(u32 address, int offset, const Vector<W>& from, int first = 0) {
    static_assert(BYTES == 16, "a write moves 16 bytes for each lane");
    const u32* word = from.word + first;
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(address + offset), "r"(word[0]), "r"(word[1]), "r"(word[2]), "r"(word[3])
                 : "memory");
}

// ---- The matrix pipe ----

#if defined(INPUT_BF16)
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
#else
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#endif

// A FRESH product adds to zero.
template <bool FRESH = false, int W1, int W2>
DEVICE void mma(Sums& sums, const Vector<W1>& x, const Vector<W2>& y, int x_first = 0, int y_first = 0) {
    const u32 *a = x.word + x_first, *b = y.word + y_first;
    if constexpr (FRESH) sums = {};
    float* c = sums.value;
    asm volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// ---- Arithmetic for a softmax ----

struct Pair {
    float one, other;
};

// A lane's value and that of the lane `distance` away.
DEVICE Pair exchanged(float x, int distance) { return {x, __shfl_xor_sync(~0u, x, distance)}; }
DEVICE float larger(float x, float y) { return fmaxf(x, y); }
DEVICE bool in_any_lane(bool condition) { return __any_sync(~0u, condition); }

DEVICE float exp2_of(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Two values as one register of the input type.
DEVICE u32 as_inputs(float low, float high) {
    u32 pair;
#if defined(INPUT_BF16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
    return pair;
}

// ---- Waits, barriers and flags ----

// Until at most GROUPS committed groups of fetches are in flight.
template <int GROUPS> DEVICE void wait_loads() { asm volatile("cp.async.wait_group %0;" : : "n"(GROUPS) : "memory"); }

// Unlike __syncthreads, it counts arrivals from any place in the code.
DEVICE void barrier() {
    stay_in_order();
    asm volatile("barrier.sync 0;" : : : "memory");
    stay_in_order();
}

DEVICE void flags_clear(u32 address, int count) {
    if (lane_id() < count) asm volatile("st.shared.b32 [%0], 0;" : : "r"(address + 4 * lane_id()) : "memory");
    __syncwarp();
}

// Lane 0 adds 1, after all that the wave's lanes have read and written.
DEVICE void flag_signal(u32 address) {
    __syncwarp();
    if (lane_id() == 0) asm volatile("red.release.cta.shared.add.u32 [%0], 1;" : : "r"(address) : "memory");
    __syncwarp();
}

DEVICE void flag_await(u32 address, int value) {
    int seen;
    do asm volatile("ld.acquire.cta.shared.b32 %0, [%1];" : "=r"(seen) : "r"(address) : "memory");
    while (__any_sync(~0u, seen < value));
}

// Primitives for gfx942 and gfx950: one function for each operation of a schedule. They need no header.
//
// Loads and LDS accesses are inline assembly, so the compiler adds no waits of its own: the schedule's waits are the
// only ones. MFMAs are builtins, so it does add the wait states that they need. Every primitive ends in a scheduling
// barrier, which keeps the instructions in the order written.

#define DEVICE __attribute__((device, always_inline)) inline
#define KERNEL(threads) \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads), amdgpu_waves_per_eu(WAVES_PER_SIMD)))
#define IN_LDS __attribute__((address_space(3)))
#define IN_GLOBAL __attribute__((address_space(1)))

typedef unsigned u32;
typedef unsigned long long u64;
template <class T, int COUNT> using Packed = T __attribute__((ext_vector_type(COUNT)));

constexpr int LANES = 64;

DEVICE void stay_in_order() { __builtin_amdgcn_sched_barrier(0); }
DEVICE u32 lane_id() { return __builtin_amdgcn_workitem_id_x() % LANES; }
DEVICE u32 wave_id() { return __builtin_amdgcn_readfirstlane(__builtin_amdgcn_workitem_id_x() / LANES); }
DEVICE u32 workgroup_id() { return __builtin_amdgcn_workgroup_id_x(); }

// With its own wait, which the compiler would otherwise leave to the first use, inside the loop.
DEVICE u64 clock_now() {
    u64 now;
    asm volatile("s_memtime %0\n\ts_waitcnt lgkmcnt(0)" : "=s"(now));
    return now;
}

template <int BYTES> DEVICE u32 lds_base() {
    __attribute__((shared, aligned(1024))) char lds[BYTES];
    return (u32)(u64)(IN_LDS char*)lds;
}

// ---- Registers ----

// WORDS registers in each lane.
template <int WORDS> struct Vector {
    Packed<u32, WORDS> word;

    template <int COUNT> DEVICE Packed<u32, COUNT> part(int first) const {
        Packed<u32, COUNT> result;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) result[i] = word[first + i];
        return result;
    }
};

// The accumulators of one MFMA. SUMS_FILE says where they are: "v" for VGPRs, "a" for AGPRs.
struct Sums {
    Packed<float, MFMA_M * MFMA_N / LANES> value;
};

// `keep` says that a value is in its registers here. That stops the compiler from working an address out again inside
// the loop, from moving accumulators between register files, and from reusing a register that a load has yet to fill.
DEVICE void keep(u32& value) { asm volatile("" : "+v"(value)); }
template <int W> DEVICE void keep(Vector<W>& vector) { asm volatile("" : "+v"(vector.word)); }

DEVICE void keep(Sums& sums) { asm volatile("" : "+" SUMS_FILE(sums.value)); }

// Loads an argument here. Left to its first use, the load would bring a wait for LDS into the schedule.
DEVICE void have(const void* argument) { asm volatile("" : : "s"(argument)); }

template <int W> DEVICE void declare(Vector<W>& vector) {
    if constexpr (W == 1) asm volatile("" : "=v"(vector.word[0]));
    else asm volatile("" : "=v"(vector.word));
}

DEVICE void clear(Sums& sums) {
    sums.value = 0;
    keep(sums);
}

// `bound`, with only its lower limit known to the compiler, so that a loop of one trip stays a loop. Outside a loop the
// compiler lets accumulators wander into the fragments' registers, with no wait states before a read refills them.
DEVICE int at_least(int bound) {
    int hidden = bound;
    asm volatile("" : "+s"(hidden));
    __builtin_assume(hidden >= bound);
    return hidden;
}

// The edge of a matrix that is smaller than the tile.
DEVICE u32 limit(u32 size) { return size; }

// ---- Global memory ----

// A buffer descriptor with no upper bound.
struct Source {
    Packed<u32, 4> descriptor;
};

DEVICE Source source(const char* base) {
    Source result = {{(u32)(u64)base, (u32)((u64)base >> 32) & 0xffff, ~0u, 0x20000}};
    asm volatile("" : "+s"(result.descriptor));
    return result;
}

// Lane l's bytes go straight to LDS at lds + lds_offset + l * BYTES. The second add is the wait state that m0 needs.
#define FETCH_WITH(opcode)                                                                             \
    asm volatile("s_add_u32 m0, %1, %2\n\ts_add_u32 %0, %3, %4\n\t" opcode " %5, %6, %0 offen lds"     \
                 : "=&s"(sum)                                                                          \
                 : "s"(lds), "i"(lds_offset), "s"(k_offset), "i"(offset), "v"(lane_offset), "s"(from.descriptor) \
                 : "scc", "memory")

template <int BYTES>
DEVICE void fetch(u32 lds, int lds_offset, Source from, u32 lane_offset, u32 k_offset, u32 offset) {
    static_assert(BYTES == 4 || BYTES == 16, "a load straight to LDS moves 4 or 16 bytes for each lane");
    u32 sum;
    if constexpr (BYTES == 16) FETCH_WITH("buffer_load_dwordx4");
    else FETCH_WITH("buffer_load_dword");
    stay_in_order();
}

DEVICE void load(Vector<4>& to, Source from, u32 lane_offset, u32 k_offset, u32 offset) {
    u32 sum;
    asm volatile("s_add_u32 %1, %2, %3\n\tbuffer_load_dwordx4 %0, %4, %5, %1 offen"
                 : "=v"(to.word), "=&s"(sum)
                 : "s"(k_offset), "i"(offset), "v"(lane_offset), "s"(from.descriptor)
                 : "scc", "memory");
    stay_in_order();
}

#if defined(OUTPUT_BF16)
typedef __bf16 Output;
#elif defined(OUTPUT_F16)
typedef _Float16 Output;
#else
typedef float Output;
#endif

// COUNT sums, from `first` on, to neighbouring elements.
template <int COUNT> DEVICE void store(char* address, const Sums& sums, int first) {
    Packed<float, COUNT> values;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) values[i] = sums.value[first + i];
    *(IN_GLOBAL Packed<Output, COUNT>*)address = __builtin_convertvector(values, Packed<Output, COUNT>);
    stay_in_order();
}

// ---- LDS ----

template <int BYTES, int W> DEVICE void lds_read(Vector<W>& to, u32 address, int offset, int first = 0) {
    static_assert(BYTES == 8 || BYTES == 16, "a read moves 8 or 16 bytes for each lane");
    Packed<u32, BYTES / 4> data;
    if constexpr (BYTES == 16)
        asm volatile("ds_read_b128 %0, %1 offset:%c2" : "=v"(data) : "v"(address), "i"(offset) : "memory");
    else
        asm volatile("ds_read_b64 %0, %1 offset:%c2" : "=v"(data) : "v"(address), "i"(offset) : "memory");
#pragma unroll
    for (int i = 0; i < BYTES / 4; ++i) to.word[first + i] = data[i];
    stay_in_order();
}

template <int BYTES, int W> DEVICE void lds_write(u32 address, int offset, const Vector<W>& from, int first = 0) {
    static_assert(BYTES == 8 || BYTES == 16, "a write moves 8 or 16 bytes for each lane");
    const auto data = from.template part<BYTES / 4>(first);
    if constexpr (BYTES == 16)
        asm volatile("ds_write_b128 %0, %1 offset:%c2" : : "v"(address), "v"(data), "i"(offset) : "memory");
    else
        asm volatile("ds_write_b64 %0, %1 offset:%c2" : : "v"(address), "v"(data), "i"(offset) : "memory");
    stay_in_order();
}

// ---- The matrix pipe ----

// MFMA(x, y, sums) is the builtin, and MFMA_OPERAND the type in which it takes x and y. The compiler is free to move a
// builtin's accumulators, and may run out of registers doing so. Then MFMA_IN_PLACE gives the instruction as assembly,
// and the kernel has its own wait states round the loop.
template <int W1, int W2>
DEVICE void mma(Sums& sums, const Vector<W1>& x, const Vector<W2>& y, int x_first = 0, int y_first = 0) {
    typedef MFMA_OPERAND Operand;
    constexpr int WORDS = sizeof(Operand) / 4;
    const Operand first = __builtin_bit_cast(Operand, x.template part<WORDS>(x_first));
    const Operand second = __builtin_bit_cast(Operand, y.template part<WORDS>(y_first));
#ifdef MFMA_IN_PLACE
    asm volatile(MFMA_IN_PLACE : "+" SUMS_FILE(sums.value) : "v"(first), "v"(second));
#else
    sums.value = MFMA(first, second, sums.value);
    asm volatile("" : : SUMS_FILE(sums.value));  // an MFMA has no side effect, and would sink to its first use
#endif
    stay_in_order();
}

// ---- Waits, barriers and flags ----

// A counter's largest value means "do not wait for it".
template <int LOADS, int LDS> DEVICE void wait_both() {
    static_assert(LOADS <= 63 && LDS <= 15, "vmcnt has 6 bits and lgkmcnt 4");
    if constexpr (LDS == 15) asm volatile("s_waitcnt vmcnt(%c0)" : : "i"(LOADS) : "memory");
    else if constexpr (LOADS == 63) asm volatile("s_waitcnt lgkmcnt(%c0)" : : "i"(LDS) : "memory");
    else asm volatile("s_waitcnt vmcnt(%c0) lgkmcnt(%c1)" : : "i"(LOADS), "i"(LDS) : "memory");
    stay_in_order();
}

template <int LOADS> DEVICE void wait_loads() { wait_both<LOADS, 15>(); }
template <int LDS> DEVICE void wait_lds() { wait_both<63, LDS>(); }

DEVICE void barrier() {
    asm volatile("s_barrier" : : : "memory");
    stay_in_order();
}

template <int LEVEL> DEVICE void priority() {
    __builtin_amdgcn_s_setprio(LEVEL);
    stay_in_order();
}

DEVICE void flags_clear(u32 address, int count) {
    if (lane_id() < count) asm volatile("ds_write_b32 %0, %1" : : "v"(address + 4 * lane_id()), "v"(0) : "memory");
    wait_lds<0>();
}

// Lane 0 adds 1. It orders only the accesses that this wave has already waited for.
DEVICE void flag_signal(u32 address) {
    asm volatile("s_mov_b64 exec, 1\n\tds_add_u32 %0, %1\n\ts_mov_b64 exec, -1" : : "v"(address), "v"(1) : "memory");
    stay_in_order();
}

DEVICE void flag_await(u32 address, int value) {
    u32 in_lanes, seen;
    asm volatile("\n.Lpoll%=:\n\t"
                 "ds_read_b32 %0, %2\n\t"
                 "s_waitcnt lgkmcnt(0)\n\t"
                 "v_readfirstlane_b32 %1, %0\n\t"
                 "s_cmp_ge_i32 %1, %3\n\t"
                 "s_cbranch_scc1 .Lready%=\n\t"
                 "s_sleep 0\n\t"
                 "s_branch .Lpoll%=\n"
                 ".Lready%=:"
                 : "=&v"(in_lanes), "=&s"(seen)
                 : "v"(address), "s"(value)
                 : "scc", "memory");
    stay_in_order();
}

// ---- Sketched steps: instructions that only take time ----

#define PAUSE(instruction)         \
    do {                           \
        asm volatile(instruction); \
        stay_in_order();           \
    } while (0)

// The instruction works in place on the first WORDS registers of `vector`, whose values mean nothing. They are given
// as inputs only, as the compiler would put an s_nop between two statements that write the same register.
#define PLAIN(instruction, vector, WORDS)                                            \
    do {                                                                             \
        if constexpr (WORDS > 1) asm volatile(instruction : : "v"(vector.word));     \
        else asm volatile(instruction : : "v"(vector.word[0]));                      \
        stay_in_order();                                                             \
    } while (0)

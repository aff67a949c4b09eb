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

    template <int COUNT> DEVICE void set(int first, Packed<u32, COUNT> words) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) word[first + i] = words[i];
    }

    DEVICE void set(int first, u32 one) { word[first] = one; }

    template <int COUNT> DEVICE Packed<u32, COUNT> part(int first) const {
        Packed<u32, COUNT> result;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) result[i] = word[first + i];
        return result;
    }
};

#ifdef INPUT_INT8
typedef int Sum;
#else
typedef float Sum;
#endif

// The accumulators of one MFMA. SUMS_FILE says where they are: "v" for VGPRs, "a" for AGPRs.
typedef Packed<Sum, MFMA_M * MFMA_N / LANES> MfmaResult;
struct Sums {
    MfmaResult value;
};

// Sums that VALU instructions work on one at a time.
template <int COUNT> struct Values {
    Sum value[COUNT];
};

// `keep` says that a value is in its registers here. That stops the compiler from working an address out again inside
// the loop, from moving accumulators between register files, and from reusing a register that a load has yet to fill.
DEVICE void keep(u32& value) { asm volatile("" : "+v"(value)); }
template <int W> DEVICE void keep(Vector<W>& vector) {
    if constexpr (W == 1) asm volatile("" : "+v"(vector.word[0]));
    else asm volatile("" : "+v"(vector.word));
}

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

// A value that the compiler cannot reason about.
template <class T> DEVICE T hidden(T value) {
    asm volatile("" : "+v"(value));
    return value;
}

// A value that has been computed by here, and not sooner than the last primitive.
template <class T> DEVICE T placed(T value) {
    asm volatile("" : : "v"(value));
    stay_in_order();
    return value;
}

// `bound`, with only its lower limit known to the compiler, so that a loop of one trip stays a loop. Outside a loop the
// compiler lets accumulators wander into the fragments' registers, with no wait states before a read refills them.
DEVICE int at_least(int bound) {
    int hidden = bound;
    asm volatile("" : "+s"(hidden));
    __builtin_assume(hidden >= bound);
    return hidden;
}

// `end`, which lies beyond `trip`. If the compiler thought that a loop could be skipped, it would copy the accumulators.
DEVICE int beyond(int trip, int end) {
    __builtin_assume(end > trip);
    return end;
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

// The registers that hold BYTES of each lane.
template <int BYTES> struct Loaded {
    typedef Packed<u32, BYTES / 4> Words;
};
template <> struct Loaded<4> { typedef u32 Words; };
template <> struct Loaded<2> { typedef u32 Words; };
template <> struct Loaded<1> { typedef u32 Words; };

#define LOAD_WITH(opcode)                                                             \
    asm volatile("s_add_u32 %1, %2, %3\n\t" opcode " %0, %4, %5, %1 offen"            \
                 : "=v"(data), "=&s"(sum)                                             \
                 : "s"(k_offset), "i"(offset), "v"(lane_offset), "s"(from.descriptor) \
                 : "scc", "memory")

template <int BYTES, int W>
DEVICE void load(Vector<W>& to, Source from, u32 lane_offset, u32 k_offset, u32 offset, int first = 0) {
    typename Loaded<BYTES>::Words data;
    u32 sum;
    if constexpr (BYTES == 16) LOAD_WITH("buffer_load_dwordx4");
    else if constexpr (BYTES == 8) LOAD_WITH("buffer_load_dwordx2");
    else if constexpr (BYTES == 4) LOAD_WITH("buffer_load_dword");
    else if constexpr (BYTES == 2) LOAD_WITH("buffer_load_ushort");
    else LOAD_WITH("buffer_load_ubyte");
    to.set(first, data);
    stay_in_order();
}

#if defined(OUTPUT_BF16)
typedef __bf16 Output;
#elif defined(OUTPUT_F16)
typedef _Float16 Output;
#elif defined(OUTPUT_INT32)
typedef int Output;
#else
typedef float Output;
#endif

// COUNT sums, from `first` on, to neighbouring elements.
template <int COUNT, class T> DEVICE void store(char* address, const T& sums, int first) {
    Packed<Sum, COUNT> values;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) values[i] = sums.value[first + i];
    *(IN_GLOBAL Packed<Output, COUNT>*)address = __builtin_convertvector(values, Packed<Output, COUNT>);
    stay_in_order();
}

// ---- LDS ----

#define READ_WITH(opcode) asm volatile(opcode " %0, %1 offset:%c2" : "=v"(data) : "v"(address), "i"(offset) : "memory")

template <int BYTES, int W> DEVICE void lds_read(Vector<W>& to, u32 address, int offset, int first = 0) {
    typename Loaded<BYTES>::Words data;
    if constexpr (BYTES == 16) READ_WITH("ds_read_b128");
    else if constexpr (BYTES == 8) READ_WITH("ds_read_b64");
    else if constexpr (BYTES == 4) READ_WITH("ds_read_b32");
    else if constexpr (BYTES == 2) READ_WITH("ds_read_u16");
    else READ_WITH("ds_read_u8");
    to.set(first, data);
    stay_in_order();
}

// Each 16 lanes point at four rows of 16 elements, and each lane gets one column.
template <int W> DEVICE void lds_read_transposed(Vector<W>& to, u32 address, int offset, int first = 0) {
    Packed<u32, 2> data;
    READ_WITH("ds_read_b64_tr_b16");
    to.set(first, data);
    stay_in_order();
}

template <int BYTES, int W> DEVICE void lds_write(u32 address, int offset, const Vector<W>& from, int first = 0) {
    const auto data = from.template part<BYTES / 4>(first);
    if constexpr (BYTES == 16)
        asm volatile("ds_write_b128 %0, %1 offset:%c2" : : "v"(address), "v"(data), "i"(offset) : "memory");
    else if constexpr (BYTES == 8)
        asm volatile("ds_write_b64 %0, %1 offset:%c2" : : "v"(address), "v"(data), "i"(offset) : "memory");
    else
        asm volatile("ds_write_b32 %0, %1 offset:%c2" : : "v"(address), "v"(data[0]), "i"(offset) : "memory");
    stay_in_order();
}

// ---- The matrix pipe ----

// MFMA(x, y, sums) is the builtin, and MFMA_OPERAND the type in which it takes x and y. The compiler is free to move a
// builtin's accumulators, and may run out of registers doing so. Then MFMA_IN_PLACE gives the instruction as assembly,
// and the kernel has its own wait states round the loop.
typedef MFMA_OPERAND Operand;

template <int W> DEVICE Operand operand(const Vector<W>& from, int first) {
    return __builtin_bit_cast(Operand, from.template part<sizeof(Operand) / 4>(first));
}

#ifdef MFMA
template <int W1, int W2>
DEVICE void mma(Sums& sums, const Vector<W1>& x, const Vector<W2>& y, int x_first = 0, int y_first = 0) {
#ifdef MFMA_IN_PLACE
    asm volatile(MFMA_IN_PLACE : "+" SUMS_FILE(sums.value) : "v"(operand(x, x_first)), "v"(operand(y, y_first)));
#else
    sums.value = MFMA(operand(x, x_first), operand(y, y_first), sums.value);
    asm volatile("" : : SUMS_FILE(sums.value));  // an MFMA has no side effect, and would sink to its first use
#endif
    stay_in_order();
}

// The same into values that VALU will work on. A FRESH product adds to zero.
template <bool FRESH = false, int COUNT, int W1, int W2>
DEVICE void mma(Values<COUNT>& values, const Vector<W1>& x, const Vector<W2>& y, int x_first = 0, int y_first = 0) {
    MfmaResult sums;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) sums[i] = FRESH ? 0 : values.value[i];
    const Operand first = operand(x, x_first), second = operand(y, y_first);
#ifdef MFMA_IN_PLACE
    if constexpr (FRESH) asm volatile(MFMA_FRESH : "=&v"(sums) : "v"(first), "v"(second));
    else asm volatile(MFMA_IN_PLACE : "+v"(sums) : "v"(first), "v"(second));
    stay_in_order();
#else
    sums = placed(MFMA(first, second, sums));
#endif
#pragma unroll
    for (int i = 0; i < COUNT; ++i) values.value[i] = sums[i];
}
#else
// Each lane's 32 elements of x are scaled by one byte of `x_scales`, and likewise y. The builtin takes eight registers
// of any format, and the numbers of the bytes as constants.
template <int CHOICE = 0, int W>
DEVICE void mma(Sums& sums, Vector<W> x, Vector<W> y, Vector<1> x_scales, int x_byte, Vector<1> y_scales, int y_byte) {
#ifdef MFMA_IN_PLACE
    asm volatile(MFMA_IN_PLACE
                 : "+" SUMS_FILE(sums.value)
                 : "v"(x.word), "v"(y.word), "v"(x_scales.word[0]), "v"(y_scales.word[0]), "i"(x_byte % 2),
                   "i"(y_byte % 2), "i"(x_byte / 2), "i"(y_byte / 2));
#else
    if constexpr (CHOICE < 15)
        if (4 * x_byte + y_byte != CHOICE) return mma<CHOICE + 1>(sums, x, y, x_scales, x_byte, y_scales, y_byte);
    Packed<int, 8> first = 0, second = 0;
#pragma unroll
    for (int i = 0; i < W; ++i) first[i] = x.word[i], second[i] = y.word[i];
    sums.value = MFMA_SCALED(first, second, sums.value, CHOICE / 4, x_scales.word[0], CHOICE % 4, y_scales.word[0]);
    asm volatile("" : : SUMS_FILE(sums.value));
#endif
    stay_in_order();
}
#endif

// ---- Arithmetic for a softmax ----

struct Pair {
    float one, other;
};

// A lane's value and that of the lane `distance` away, in either order.
DEVICE Pair exchanged(float x, int distance) {
#ifdef __gfx950__
    const u32 bits = __builtin_bit_cast(u32, x);
    const auto both = distance == 32 ? __builtin_amdgcn_permlane32_swap(bits, bits, false, false)
                                     : __builtin_amdgcn_permlane16_swap(bits, bits, false, false);
    const u32 one = both[0], other = both[1];
    return {__builtin_bit_cast(float, one), __builtin_bit_cast(float, other)};
#else
    float other;
    asm volatile("ds_bpermute_b32 %0, %1, %2\n\ts_waitcnt lgkmcnt(0)"
                 : "=v"(other)
                 : "v"(4 * (lane_id() ^ distance)), "v"(x)
                 : "memory");
    return {x, other};
#endif
}

// Without -fno-honor-nans, the compiler would first quiet each operand with an instruction of its own.
DEVICE float larger(float x, float y) { return __builtin_fmaxf(x, y); }
DEVICE float exp2_of(float x) { return __builtin_amdgcn_exp2f(x); }
DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DEVICE bool in_any_lane(bool condition) { return __builtin_amdgcn_ballot_w64(condition); }
DEVICE u32 low_halves(u32 low, u32 high) { return placed(__builtin_amdgcn_perm(high, low, 0x05040100)); }
DEVICE u32 high_halves(u32 low, u32 high) { return placed(__builtin_amdgcn_perm(high, low, 0x07060302)); }

// Left to itself, the compiler would copy all accumulators to VGPRs at once.
DEVICE void rescale_in_agpr(Sums& sums, int at, float factor) {
    float value;
    asm volatile("v_accvgpr_read_b32 %1, %0\n\tv_mul_f32 %1, %1, %2\n\tv_accvgpr_write_b32 %0, %1"
                 : "+a"(sums.value[at]), "=&v"(value)
                 : "v"(factor));
    stay_in_order();
}

// Two finite values as one register of the input type. gfx942 has no conversion to bf16, and rounds ties upward.
DEVICE u32 as_inputs(float low, float high) {
    const Packed<float, 2> both = {low, high};
#if defined(INPUT_F16)
    return __builtin_bit_cast(u32, __builtin_convertvector(both, Packed<_Float16, 2>));
#elif defined(__gfx950__)
    return __builtin_bit_cast(u32, __builtin_convertvector(both, Packed<__bf16, 2>));
#else
    const u32 half = 0x8000;
    return __builtin_amdgcn_perm(__builtin_bit_cast(u32, high) + half, __builtin_bit_cast(u32, low) + half, 0x07060302);
#endif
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

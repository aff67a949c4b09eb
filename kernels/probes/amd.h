// The operations of the microbenchmarks on gfx942 and gfx950. I counts the uses of an operation within one trip.
// Each is inline assembly, so the compiler neither reorders them nor adds waits.
using u32 = unsigned;
using u64 = unsigned long long;
template <class T, int COUNT> using Packed = T __attribute__((ext_vector_type(COUNT)));
#define DEVICE __attribute__((device, always_inline)) inline
#define KERNEL(threads) extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads)))

constexpr u32 LANES = 64;
DEVICE u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE u32 wave_id() { return __builtin_amdgcn_readfirstlane(thread_id() / LANES); }
DEVICE u32 workgroup_id() { return __builtin_amdgcn_workgroup_id_x(); }
// Without the barrier, the compiler would first wait for the kernel's arguments.
DEVICE u64 clock_now() {
    const u64 now = __builtin_amdgcn_s_memtime();
    __builtin_amdgcn_sched_barrier(0);
    return now;
}
DEVICE void await_stores() { asm volatile("s_waitcnt vmcnt(0)" ::: "memory"); }
constexpr bool ENDS_AFTER_STORES = true;

#if defined(__gfx950__)
#define MFMA "v_mfma_f32_16x16x32_bf16"
constexpr int OPERAND_WORDS = 4;
#else
#define MFMA "v_mfma_f32_16x16x16_bf16"
constexpr int OPERAND_WORDS = 2;
#endif

struct Bench {
    Packed<u32, 4> chunks[16], stored;
    Packed<u32, OPERAND_WORDS> first, second;
    Packed<float, 4> sums[16];
    u32 values[8], lds, chain, zero;

    DEVICE Bench(const u32* random, u32 zero) : zero(zero) {
        __attribute__((shared, aligned(1024))) char shared[32768];
        chain = lds = (u32)(u64)(__attribute__((address_space(3))) char*)shared + thread_id() % LANES * 16;
        for (int i = 0; i < OPERAND_WORDS; ++i) first[i] = random[i], second[i] = random[4 + i];
        for (int i = 0; i < 8; ++i) values[i] = random[8 + i];
        for (int i = 0; i < 16; ++i) chunks[i] = 0, sums[i] = 0;
        stored = values[0];
        // The compiler's wait for these loads then stands before the loop.
        asm volatile("" : "+v"(first), "+v"(second), "+v"(stored));
        for (u32& value : values) asm volatile("" : "+v"(value));
    }

    template <int I> DEVICE void fence() {}
    template <int I> DEVICE void barrier() { asm volatile("s_barrier" ::: "memory"); }

    template <int I> DEVICE void mfma() {
        asm volatile(MFMA " %0, %1, %2, %0" : "+v"(sums[I % 16]) : "v"(first), "v"(second));
    }
    template <int I> DEVICE void mfma_chain() { mfma<0>(); }

    template <int I> DEVICE void valu() { asm volatile("v_not_b32 %0, %0" : "+v"(values[I % 8])); }
    template <int I> DEVICE void valu_chain() { valu<0>(); }
    template <int I> DEVICE void exp() { asm volatile("v_exp_f32 %0, %0" : "+v"(values[I % 8])); }

    template <int I> DEVICE void read() {
        asm volatile("ds_read_b128 %0, %1 offset:%c2" : "+v"(chunks[I % 16]) : "v"(chain), "i"(I % 16 * 1024) : "memory");
    }
    // The address of the next read depends on the result of read number LAST.
    template <int I, int LAST> DEVICE void use() {
        asm volatile("s_waitcnt lgkmcnt(0)" : "+v"(chunks[LAST % 16]));
        asm volatile("v_and_or_b32 %0, %1, %2, %3" : "=v"(chain) : "v"(chunks[LAST % 16][3]), "s"(zero), "v"(lds));
    }
    template <int I> DEVICE void write() {
        asm volatile("ds_write_b128 %0, %1 offset:%c2" ::"v"(lds), "v"(stored), "i"(I % 16 * 1024) : "memory");
    }

    // To registers, as gfx942 cannot load 16 bytes a lane straight to LDS. Both take the same way through the caches.
    template <int I, int OFFSET, int THREADS> DEVICE void fetch(const char* base, u32 lane_offset, u32 landing) {
        asm volatile("global_load_dwordx4 %0, %1, %2" : "+v"(chunks[I % 16]) : "v"(lane_offset + OFFSET), "s"(base) : "memory");
    }
    template <int I> DEVICE void commit() {}
    template <int I, int GROUPS, int FETCHES> DEVICE void wait() {
        asm volatile("s_waitcnt vmcnt(%c0)" ::"i"(FETCHES) : "memory");
    }
    template <int I> DEVICE void load_chain(const char* base, u32 lane_offset) {
        fetch<0, 0, 0>(base, lane_offset, 0);
        wait<0, 0, 0>();
    }

    template <int I, int OFFSET> DEVICE void store(const char* base, u32 lane_offset) {
        asm volatile("global_store_dwordx4 %0, %1, %2" ::"v"(lane_offset + OFFSET), "v"(stored), "s"(base) : "memory");
    }

    // The nops are the wait states between the last MFMA and a read of its result.
    DEVICE void drain() {
        asm volatile("s_waitcnt vmcnt(0) lgkmcnt(0)\n\ts_nop 15" ::: "memory");
        for (auto& chunk : chunks) asm volatile("" : "+v"(chunk));
    }

    // Depends on every result, so that the compiler drops no operation.
    DEVICE u32 digest() const {
        u32 all = chain;
        for (int i = 0; i < 16; ++i) all += chunks[i][0] + u32(sums[i][0]) + values[i % 8];
        return all;
    }
};

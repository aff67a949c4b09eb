// The operations of the microbenchmarks on NVIDIA. I counts the uses of an operation within one trip.
using u32 = unsigned;
using u64 = unsigned long long;
#define DEVICE __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads, 1)

constexpr u32 LANES = 32;
DEVICE u32 thread_id() { return threadIdx.x; }
DEVICE u32 wave_id() { return __shfl_sync(~0u, threadIdx.x / LANES, 0); }
DEVICE u32 workgroup_id() { return blockIdx.x; }
DEVICE u64 clock_now() { return clock64(); }
DEVICE void await_stores() { asm volatile("" ::: "memory"); }
constexpr bool ENDS_AFTER_STORES = false;

struct Bench {
    u32 chunks[16][4], operands[12], values[8];
    float sums[16][4] = {};
    u32 lds, chain, flag, zero;

    DEVICE Bench(const u32* random, u32 zero) : zero(zero) {
        __shared__ __align__(1024) char shared[32768];
        chain = lds = u32(__cvta_generic_to_shared(shared)) + threadIdx.x % LANES * 16;
        flag = __shfl_sync(~0u, lds, 0);  // so that ptxas keeps it in a register
        for (int i = 0; i < 64; ++i) chunks[i / 4][i % 4] = 0;
        for (int i = 0; i < 12; ++i) operands[i] = random[i];
        for (int i = 0; i < 8; ++i) values[i] = random[8 + i];
    }

    // As in the generated kernels, whose header says why.
    template <int I> DEVICE void fence() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }
    template <int I> DEVICE void barrier() {
        fence<I>();
        asm volatile("barrier.sync 0;" ::: "memory");
        fence<I>();
    }

    // As in the generated kernels, A stays while B changes. If both stayed,
    // an MFMA would leave the register file free for others.
    template <int I, int SUMS = I % 16> DEVICE void mfma() {
        const u32 *a = operands + I / 2 % 2 * 4, *b = operands + 8 + I % 2 * 2;
        float* c = sums[SUMS];
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    }
    template <int I> DEVICE void mfma_chain() { mfma<I, 0>(); }

    template <int I> DEVICE void valu() { asm volatile("shf.l.wrap.b32 %0, %0, %0, %1;" : "+r"(values[I % 8]) : "r"(zero)); }
    template <int I> DEVICE void valu_chain() { valu<0>(); }
    template <int I> DEVICE void exp() {
        asm volatile("{.reg .f32 x; mov.b32 x, %0; ex2.approx.ftz.f32 x, x; mov.b32 %0, x;}" : "+r"(values[I % 8]));
    }

    template <int I> DEVICE void read() {
        u32* to = chunks[I % 16];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4 + %5];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(chain), "n"(I % 16 * 512)
                     : "memory");
    }
    // The address of the next read depends on the result of read number LAST.
    template <int I, int LAST> DEVICE void use() { chain = (chunks[LAST % 16][3] & zero) | lds; }
    template <int I> DEVICE void write() {
        asm volatile("st.volatile.shared.v4.b32 [%0 + %1], {%2, %3, %4, %5};" ::"r"(lds), "n"(I % 16 * 512),
                     "r"(operands[0]), "r"(operands[1]), "r"(operands[2]), "r"(operands[3])
                     : "memory");
    }

    // An H100 drops a fetch whose destination another is still waiting to fill, so each lands in a place of its own.
    template <int I, int OFFSET, int THREADS> DEVICE void fetch(const char* base, u32 lane_offset, u32 landing) {
        extern __shared__ __align__(1024) char ring[];
        asm volatile("cp.async.cg.shared.global [%0 + %1], [%2 + %3], 16;"
                     :
                     : "r"(u32(__cvta_generic_to_shared(ring)) + landing), "n"(I * THREADS * 16),
                       "l"(base + lane_offset), "n"(OFFSET)
                     : "memory");
    }
    template <int I> DEVICE void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
    template <int I, int GROUPS, int FETCHES> DEVICE void wait() {
        asm volatile("cp.async.wait_group %0;" ::"n"(GROUPS) : "memory");
    }
    template <int I> DEVICE void load_chain(const char* base, u32 lane_offset) {
        u32* to = chunks[0];
        asm volatile("ld.global.ca.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "l"(base + ((to[3] & zero) | lane_offset))
                     : "memory");
    }

    template <int I, int OFFSET> DEVICE void store(const char* base, u32 lane_offset) {
        asm volatile("st.global.v4.b32 [%0 + %1], {%2, %3, %4, %5};" ::"l"(base + lane_offset), "n"(OFFSET),
                     "r"(operands[0]), "r"(operands[1]), "r"(operands[2]), "r"(operands[3])
                     : "memory");
    }
    // As a GEMM stores its sums: four lanes fill 16 bytes of a line, and eight scatters the whole of it.
    template <int I> DEVICE void scatter(const char* base) {
        asm volatile("st.global.b32 [%0 + %1], %2;" ::"l"(base + (threadIdx.x / 4 * 128 + threadIdx.x % 4 * 4)),
                     "n"(I * 16), "r"(operands[I])
                     : "memory");
    }

    // As the flags of the generated kernels. The poll always succeeds.
    template <int I> DEVICE void signal() {
        __syncwarp();
        if (threadIdx.x % LANES == 0) asm volatile("red.release.cta.shared.add.u32 [%0], 1;" ::"r"(flag) : "memory");
        __syncwarp();
    }
    template <int I> DEVICE void poll() {
        u32 seen;
        do asm volatile("ld.acquire.cta.shared.b32 %0, [%1];" : "=r"(seen) : "r"(flag) : "memory");
        while (__any_sync(~0u, seen < zero));
    }

    DEVICE void drain() { asm volatile("cp.async.wait_all;" ::: "memory"); }

    // Depends on every result, so that the compiler drops no operation.
    DEVICE u32 digest() const {
        u32 all = chain;
        for (int i = 0; i < 64; ++i) all ^= chunks[i / 4][i % 4] ^ __float_as_uint(sums[i / 4][i % 4]) ^ values[i % 8] * i;
        return all;
    }
};

// Everyday kernels. Each is right with -DFIXED=1 and has one fault with -DFIXED=0. The macros stand in for HIP's headers.
#define KERNEL(n) extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, n))) void
#define UNBOUNDED extern "C" __attribute__((global)) void
#define SHARED __attribute__((shared))
#define INLINE __attribute__((device, always_inline)) inline
#define tx ((int)__builtin_amdgcn_workitem_id_x())
#define ty ((int)__builtin_amdgcn_workitem_id_y())
#define bx ((int)__builtin_amdgcn_workgroup_id_x())
#define by ((int)__builtin_amdgcn_workgroup_id_y())
#define dimx ((int)__builtin_amdgcn_workgroup_size_x())
#define gridx (((const int*)__builtin_amdgcn_implicitarg_ptr())[0])
#define NEEDED() do { if (FIXED) sync(); } while (0)

INLINE void sync() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

INLINE float wave_sum(float v) {
    for (int d = 32; d; d >>= 1)
        v += __builtin_bit_cast(float, __builtin_amdgcn_ds_bpermute((tx % 64 ^ d) << 2, __builtin_bit_cast(int, v)));
    return v;
}

INLINE float block_sum(float v, float* parts) {
    v = wave_sum(v);
    if (tx % 64 == 0) parts[tx / 64] = v;
    sync();
    return parts[0] + parts[1] + parts[2] + parts[3];
}

KERNEL(256) tree_sum(const float* in, float* out, int n) {
    SHARED float s[256];
    int i = bx * 256 + tx;
    s[tx] = i < n ? in[i] : 0;
    sync();
    for (int d = 128; d; d >>= 1) {
        if (tx < d) s[tx] += s[tx + d];
        if (FIXED || d > 128) sync();
    }
    if (tx == 0) out[bx] = s[0];
}

UNBOUNDED tree_sum_of_any_block(const float* in, float* out, int n) {
    extern SHARED float dynamic[];
    float v = 0;
    for (int i = bx * dimx + tx; i < n; i += dimx * gridx) v += in[i];
    dynamic[tx] = v;
    sync();
    for (int d = dimx / 2; d; d >>= 1) {
        if (tx < d) dynamic[tx] += dynamic[tx + d];
        NEEDED();
    }
    if (tx == 0) out[bx] = dynamic[0];
}

KERNEL(256) two_sums(const float* in, float* out, int n) {
    SHARED float parts[4];
    float a = 0, b = 0;
    for (int i = tx; i < n; i += 256) a += in[bx * n + i];
    float mean = block_sum(a, parts) / n;
    for (int i = tx; i < n; i += 256) b += (in[bx * n + i] - mean) * (in[bx * n + i] - mean);
    NEEDED();
    out[bx * 256 + tx] = block_sum(b, parts);
}

KERNEL(256) rows_in_a_stride_loop(const float* in, float* out, int rows) {
    SHARED float parts[4];
    for (int row = bx; row < rows; row += gridx) {
        float sum = block_sum(in[row * 256 + tx], parts);
        out[row * 256 + tx] = sum;
        NEEDED();
    }
}

UNBOUNDED transpose(const float* in, float* out, int w, int h) {
    SHARED float t[32][33];
    for (int j = 0; j < 32; j += 8)
        if (bx * 32 + tx < w && by * 32 + ty + j < h) t[ty + j][tx] = in[(by * 32 + ty + j) * w + bx * 32 + tx];
    NEEDED();
    for (int j = 0; j < 32; j += 8)
        if (by * 32 + tx < h && bx * 32 + ty + j < w) out[(bx * 32 + ty + j) * h + by * 32 + tx] = t[tx][ty + j];
}

UNBOUNDED transpose_square(const float* in, float* out, int n) {
    SHARED float t[32][33];
    t[ty][tx] = in[(by * 32 + ty) * n + bx * 32 + tx];
    NEEDED();
    out[(bx * 32 + ty) * n + by * 32 + tx] = t[tx][ty];
}

UNBOUNDED tiled_product(const float* a, const float* b, float* c, int m, int n, int k) {
    SHARED float as[16][16], bs[16][16];
    int row = by * 16 + ty, column = bx * 16 + tx;
    float sum = 0;
    for (int t = 0; t < k; t += 16) {
        as[ty][tx] = row < m && t + tx < k ? a[row * k + t + tx] : 0;
        bs[ty][tx] = column < n && t + ty < k ? b[(t + ty) * n + column] : 0;
        sync();
        for (int i = 0; i < 16; i++) sum += as[ty][i] * bs[i][tx];
        NEEDED();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

KERNEL(256) scan_in_place(int* data, int n) {
    SHARED int s[256];
    s[tx] = tx < n ? data[tx] : 0;
    for (int d = 1; d < n && d < 256; d *= 2) {
        sync();
        int v = tx >= d ? s[tx - d] : 0;
        NEEDED();
        s[tx] += v;
    }
    if (tx < n) data[tx] = s[tx];
}

KERNEL(256) scan_up_and_down(int* data) {
    SHARED int s[512];
    s[2 * tx] = data[2 * tx];
    s[2 * tx + 1] = data[2 * tx + 1];
    int step = 1;
    for (int d = 256; d; d >>= 1, step *= 2) {
        sync();
        if (tx < d) s[step * (2 * tx + 2) - 1] += s[step * (2 * tx + 1) - 1];
    }
    if (tx == 0) s[511] = 0;
    for (int d = 1; d < 512; d *= 2) {
        step >>= 1;
        sync();
        if (tx < d) {
            int left = step * (2 * tx + 1) - 1, right = left + step, t = s[left];
            s[left] = s[right];
            s[right] += t;
        }
    }
    NEEDED();
    data[tx] = s[tx];
    data[tx + 256] = s[tx + 256];
}

KERNEL(256) scan_with_a_carry(int* data, const int* count) {
    SHARED int s[2][256], carry;
    if (tx == 0) carry = 0;
    for (int start = 0, n = *count; start < n; start += 256) {
        int from = 0;
        s[0][tx] = start + tx < n ? data[start + tx] : 0;
        sync();
        for (int d = 1; d < 256; d *= 2, from ^= 1) {
            s[from ^ 1][tx] = s[from][tx] + (tx >= d ? s[from][tx - d] : 0);
            sync();
        }
        int total = s[from][tx] + carry;
        if (start + tx < n) data[start + tx] = total;
        NEEDED();
        if (tx == 255) carry = total;
    }
}

KERNEL(256) double_buffer(const float* in, float* out, int n) {
    SHARED float s[2][256];
    float sum = 0;
    int tiles = n / 256;
    if (tiles > 0) s[0][tx] = in[tx];
    for (int t = 0; t < tiles; t++) {
        sync();
        if (t + 1 < tiles) s[(t + 1) & 1][tx] = in[(t + 1) * 256 + tx];
        sum += s[t & 1][255 - tx];
    }
    if (n % 256) {
        NEEDED();
        s[0][tx] = tx < n % 256 ? in[tiles * 256 + tx] : 0;
        sync();
        sum += s[0][255 - tx];
    }
    out[tx] = sum;
}

KERNEL(256) three_buffers(const float* in, float* out, int tiles) {
    SHARED float s[3][256];
    float sum = 0;
    for (int t = 0; t < tiles; t++) {
        s[t % 3][tx] = in[t * 256 + tx];
        sync();
        sum += s[t % 3][255 - tx];
    }
    if (FIXED || tiles % 3 != 0) sync();
    s[2][tx] = sum;
    sync();
    out[tx] = s[2][tx ^ 64];
}

KERNEL(256) sparse_rows(const int* starts, const int* columns, const float* x, float* y) {
    SHARED float s[256];
    float sum = 0;
    for (int i = starts[bx], stop = starts[bx + 1]; i < stop; i += 256) {
        int count = stop - i < 256 ? stop - i : 256;
        if (tx < count) s[tx] = x[columns[i + tx]];
        sync();
        for (int j = 0; j < count; j++) sum += s[j] * (tx + j);
        NEEDED();
    }
    y[bx * 256 + tx] = sum;
}

KERNEL(256) histogram(const unsigned char* in, unsigned* out, int n) {
    SHARED unsigned bins[256];
    bins[tx] = 0;
    sync();
    for (int i = bx * 256 + tx; i < n; i += 256 * gridx) __hip_atomic_fetch_add(&bins[in[i]], 1, __ATOMIC_RELAXED, 3);
    NEEDED();
    __hip_atomic_fetch_add(&out[tx], bins[tx], __ATOMIC_RELAXED, 4);
}

KERNEL(256) look_up(const float* table, const int* keys, float* out) {
    SHARED float s[256];
    s[tx] = table[tx];
    NEEDED();
    out[tx] = s[keys[tx] & 255];
}

KERNEL(256) stencil(const float* in, float* out, int n, int steps) {
    SHARED float s[258];
    int i = bx * 256 + tx;
    s[tx + 1] = i < n ? in[i] : 0;
    if (tx == 0) s[0] = bx ? in[i - 1] : 0;
    if (tx == 255) s[257] = i + 1 < n ? in[i + 1] : 0;
    for (int t = 0; t < steps; t++) {
        sync();
        float v = s[tx] + s[tx + 2];
        NEEDED();
        s[tx + 1] = v;
    }
    if (i < n) out[i] = s[tx + 1];
}

KERNEL(256) halo_of_any_radius(const float* in, float* out, int radius) {
    SHARED float s[256 + 2 * 8];
    if (radius < 0 || radius > (FIXED ? 8 : 9)) return;
    for (int i = tx; i < 256 + 2 * radius; i += 256) s[i] = in[bx * 256 + i];
    sync();
    float sum = 0;
    for (int i = 0; i <= 2 * radius; i++) sum += s[tx + i];
    out[bx * 256 + tx] = sum;
}

KERNEL(256) bitonic_sort(int* data) {
    SHARED int s[256];
    s[tx] = data[tx];
    sync();
#pragma nounroll
    for (int k = 2; k <= 256; k *= 2)
#pragma nounroll
        for (int j = k / 2; j; j /= 2) {
            int other = tx ^ j;
            if (other > tx && (s[tx] > s[other]) == !(tx & k)) {
                int t = s[tx];
                s[tx] = s[other];
                s[other] = t;
            }
            if (FIXED || j != 64) sync();
        }
    data[tx] = s[tx];
}

KERNEL(256) work_queue(int* next, const float* in, float* out, int jobs) {
    SHARED int job;
    for (;;) {
        if (tx == 0) job = __hip_atomic_fetch_add(next, 1, __ATOMIC_RELAXED, 4);
        sync();
        int mine = job;
        NEEDED();
        if (mine >= jobs) break;
        out[mine * 256 + tx] = 2 * in[mine * 256 + tx];
    }
}

KERNEL(256) until_nothing_changes(int* labels) {
    SHARED int s[256], changed;
    s[tx] = labels[tx];
    for (;;) {
        if (tx == 0) changed = 0;
        sync();
        int v = s[(tx + 1) % 256];
        sync();
        if (v < s[tx]) s[tx] = v, changed = 1;
        sync();
        bool again = changed;
        NEEDED();
        if (!again) break;
    }
    labels[tx] = s[tx];
}

KERNEL(256) largest(const float* in, int* out, int n) {
    SHARED float values[256];
    SHARED int places[256];
    values[tx] = tx < n ? in[tx] : -1e30f;
    places[tx] = tx;
    sync();
    for (int d = 128; d; d >>= 1) {
        if (tx < d && values[tx + d] > values[tx]) values[tx] = values[tx + d], places[tx] = places[tx + d];
        if (FIXED || d > 1) sync();
    }
    out[tx] = places[0];
}

KERNEL(256) early_return(const float* in, float* out, int n) {
    SHARED float s[256];
    int i = bx * 256 + tx;
    if (i >= n) return;
    s[tx] = in[i];
    NEEDED();
    out[i] = s[tx] - (tx ? s[tx - 1] : 0);
}

KERNEL(256) one_option_of_several(const float* in, float* out, int mode) {
    SHARED float s[256];
    float v = in[tx];
    s[tx] = v;
    switch (mode) {
        case 3: v *= s[tx]; break;
        case 17: sync(); v += s[tx ^ 128]; break;
        case 1000: NEEDED(); v -= s[tx ^ 64]; break;
    }
    out[tx] = v;
}

KERNEL(128) every_pair_of_steps(float* data, int n) {
    SHARED float s[16][128];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            s[(i + j) % 16][tx] = data[tx] * j;
            if (FIXED || i < 1) sync();
            data[tx] = s[(i + j) % 16][127 - tx];
            sync();
        }
}

KERNEL(256) compact(const int* in, int* out) {
    SHARED int kept[256], count;
    if (tx == 0) count = 0;
    sync();
    if (in[tx] > 0) kept[__hip_atomic_fetch_add(&count, 1, __ATOMIC_RELAXED, 3)] = in[tx];
    NEEDED();
    if (tx < count) out[tx] = kept[tx];
}

KERNEL(256) every_tenth_step(const float* in, float* out, int steps) {
    SHARED float s[256];
    float v = 0;
    for (int t = 0; t < steps; t++) {
        v += in[t * 256 + tx];
        if (t % 10 == 9) {
            s[tx] = v;
            sync();
            v = s[255 - tx];
            NEEDED();
        }
    }
    out[tx] = v;
}

UNBOUNDED small_array_and_no_bounds(const float* in, float* out) {
    SHARED float s[128];
    s[tx] = in[bx * 128 + tx];
    NEEDED();
    out[bx * 128 + tx] = s[127 - tx];
}

KERNEL(1024) sum_of_any_block_by_waves(const float* in, float* out) {
    SHARED float parts[16];
    float v = wave_sum(in[bx * dimx + tx]);
    if (tx % 64 == 0) parts[tx / 64] = v;
    NEEDED();
    if (tx < 64) {
        v = wave_sum(tx < dimx / 64 ? parts[tx] : 0);
        if (tx == 0) out[bx] = v;
    }
}

typedef _Float16 half4 __attribute__((ext_vector_type(4)));
typedef float float4 __attribute__((ext_vector_type(4)));
#define WAIT_FOR_LOADS(n) asm volatile("s_waitcnt vmcnt(%0)" ::"n"(n) : "memory")
#define BARE_BARRIER() do { asm volatile("" ::: "memory"); __builtin_amdgcn_s_barrier(); asm volatile("" ::: "memory"); } while (0)

INLINE void fetch(const half4* from, half4* to) {
    typedef __attribute__((address_space(3))) char* Lds;
    for (int part = 0; part < 2; part++)
        __builtin_amdgcn_global_load_lds((float*)from + part * 256 + tx, (Lds)(to + part * 128 + tx / 64 * 32), 4, 0, 0);
}

INLINE float4 multiply(const half4* tile, float4 sum) {
    half4 a, b;
    asm volatile("ds_read_b64 %0, %2\nds_read_b64 %1, %3\ns_waitcnt lgkmcnt(0)"
                 : "=&v"(a), "=&v"(b) : "v"((int)(long)(tile + tx % 64)), "v"((int)(long)(tile + (tx ^ 128))));
    return __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, sum, 0, 0, 0);
}

KERNEL(256) gemm_whose_last_tiles_need_a_tighter_wait(const half4* in, float4* out, int tiles) {
    SHARED half4 s[3][256];
    float4 sum = {};
    for (int t = 0; t < 2 && t < tiles; t++) fetch(in + t * 256, s[t]);
    for (int t = 0; t < tiles; t++) {
        if (FIXED && t + 1 == tiles) WAIT_FOR_LOADS(0);
        WAIT_FOR_LOADS(2);
        BARE_BARRIER();
        if (t + 2 < tiles) fetch(in + (t + 2) * 256, s[(t + 2) % 3]);
        sum = multiply(s[t % 3], sum);
    }
    out[tx] = sum;
}

KERNEL(256) gemm_with_rotating_stages(const half4* in, float4* out, int k) {
    SHARED half4 s[4][256];
    float4 sum = {};
    int read = 0, write = 3;
    for (int t = 0; t < 3; t++) fetch(in + t * 256, s[t]);
    for (int t = 0; t < k; t += 64) {
        WAIT_FOR_LOADS(4);
        BARE_BARRIER();
        fetch(in + t * 4 + 768, s[write]);
        sum = multiply(s[read], sum);
        write = read, read = read == 3 ? 0 : read + 1;
    }
    WAIT_FOR_LOADS(FIXED ? 0 : 2);
    BARE_BARRIER();
    s[1][tx] = __builtin_convertvector(sum, half4);
    sync();
    out[tx] = __builtin_convertvector(s[1][255 - tx], float4);
}

KERNEL(256) persistent_gemm(const half4* in, float4* out, int k, int tiles) {
    SHARED half4 s[2][256];
    for (int tile = bx; tile < tiles; tile += gridx) {
        float4 sum = {};
        s[0][tx] = in[tile * k + tx];
        for (int t = 0; t < k / 256; t++) {
            sync();
            if (t + 1 < k / 256) s[~t & 1][tx] = in[tile * k + (t + 1) * 256 + tx];
            sum = __builtin_amdgcn_mfma_f32_16x16x16f16(s[t & 1][tx % 64], s[t & 1][tx ^ 128], sum, 0, 0, 0);
        }
        out[tile * 256 + tx] = sum;
        NEEDED();
    }
}

KERNEL(512) producers_and_consumers(const half4* in, float4* out, int tiles) {
    SHARED half4 s[2][256];
    float4 sum = {};
    if (tx >= 256) {
        for (int t = 0; t < tiles; t++) {
            s[FIXED ? t & 1 : t / 2 & 1][tx - 256] = in[t * 256 + tx];
            sync();
        }
    } else {
        for (int t = 0; t < tiles; t++) {
            sync();
            const half4* tile = s[FIXED ? t & 1 : t / 2 & 1];
            sum = __builtin_amdgcn_mfma_f32_16x16x16f16(tile[tx % 64], tile[tx], sum, 0, 0, 0);
        }
        out[tx] = sum;
    }
}

KERNEL(256) a_column_of_counters_each(const unsigned* in, int* out, int n) {
    SHARED int counts[8][256];
    for (int bin = 0; bin < 8; bin++) counts[bin][tx] = 0;
    for (int i = tx; i < n; i += 256) counts[in[i] % 8][tx]++;
    NEEDED();
    out[tx] = counts[tx / 32][tx % 32 * 8];
}

KERNEL(128) a_row_of_counters_each(const unsigned* in, int* out) {
    SHARED int counts[128][9];
    for (int bin = 0; bin < 9; bin++) counts[tx][bin] = 0;
    for (int i = 0; i < 4; i++) counts[tx][in[i * 128 + tx] % 9]++;
    NEEDED();
    out[tx] = counts[127 - tx][3];
}

KERNEL(256) race_and_use_under_two_options(const float* in, float* out, int skip, int use) {
    SHARED float s[256];
    s[tx] = in[tx];
    if (FIXED || skip != 77) sync();
    float v = ((volatile float*)s)[255 - tx];
    sync();
    if (use == 99) out[tx] = v;
}

KERNEL(256) padded_rows_of_any_width(const float* in, float* out, int width) {
    extern SHARED float dynamic[];
    for (int row = 0; row < 4; row++)
        if (tx < width) dynamic[row * (width + 1) + tx] = in[row * width + tx];
    NEEDED();
    if (tx < width) out[tx] = dynamic[tx % 4 * (width + 1) + tx / 4];
}

KERNEL(256) two_arrays_in_dynamic_lds(const float* in, float* out, int n) {
    extern SHARED float dynamic[];
    float *a = dynamic, *b = dynamic + n;
    if (tx < n) a[tx] = in[tx];
    sync();
    if (tx < n) b[tx] = a[n - 1 - tx];
    NEEDED();
    if (tx < n) out[tx] = b[n - 1 - tx];
}

__attribute__((device, noinline)) float exchange(float* s, float v, int to) {
    s[tx] = v;
    sync();
    return s[to];
}

KERNEL(256) calls_a_function(const float* in, float* out) {
    SHARED float s[256];
    float v = exchange(s, in[tx], 255 - tx);
    NEEDED();
    out[tx] = exchange(s, v, tx ^ 64);
}

KERNEL(256) barrier_under_a_lane_test(const float* in, float* out, int n) {
    SHARED float s[256];
    s[tx] = in[tx];
    if (FIXED) sync();
    if (tx < n) {
        if (!FIXED) sync();
        out[tx] = s[255 - tx];
    }
    sync();
    s[tx] = 1;
    sync();
    out[256 + tx] = s[tx ^ 64];
}

KERNEL(256) any_lane_sets_a_flag(const float* in, int* out) {
    SHARED int found;
    if (tx == 0) found = 0;
    NEEDED();
    if (in[tx] > 0) found = 1;
    sync();
    out[tx] = found;
}

KERNEL(256) everyone_writes_the_same_scale(const float* in, float* out, float scale) {
    SHARED float s;
    s = FIXED ? in[bx] * scale : in[tx] * scale;
    sync();
    out[tx] = s * in[tx];
}

KERNEL(256) last_wave_without_barriers(const float* in, float* out) {
    SHARED volatile float s[256];
    s[tx] = in[tx];
    sync();
    if (tx < 128) s[tx] += s[tx + 128];
    sync();
    if (tx < 64) s[tx] += s[tx + 64];
    if (tx < (FIXED ? 32 : 96)) for (int d = 32; d; d /= 2) s[tx] += s[tx + d];
    if (tx == 0) *out = s[0];
}

UNBOUNDED cube(const float* in, float* out) {
    SHARED float s[8][8][8];
    int tz = __builtin_amdgcn_workitem_id_z();
    s[tz][ty][tx] = in[tz * 64 + ty * 8 + tx];
    NEEDED();
    out[tz * 64 + ty * 8 + tx] = s[tx][ty][tz];
}

UNBOUNDED blur(const float* in, float* out, int w) {
    SHARED float s[18][18];
    const float* at = in + (by * 16 + ty) * w + bx * 16 + tx;
    s[ty + 1][tx + 1] = *at;
    if (tx == 0) s[ty + 1][0] = at[-1];
    if (tx == 15) s[ty + 1][17] = at[1];
    if (ty == 0) s[0][tx + 1] = at[-w];
    if (ty == 15) s[17][tx + 1] = at[w];
    NEEDED();
    out[at - in] = s[ty][tx + 1] + s[ty + 2][tx + 1] + s[ty + 1][tx] + s[ty + 1][tx + 2];
}

UNBOUNDED reverse_of_a_small_array(int* data, int n) {
    SHARED int s[64];
    s[tx] = data[tx];
    sync();
    data[tx] = s[FIXED ? 63 - tx : 64 - tx];
}

KERNEL(256) reverse_of_any_length(int* data, int n) {
    SHARED int s[256];
    if (n > 256) return;
    if (tx < n) s[tx] = data[tx];
    sync();
    if (tx < n) data[tx] = s[n - tx - FIXED];
}

KERNEL(256) only_in_the_thousandth_workgroup(const float* in, float* out) {
    SHARED float s[256];
    s[tx] = in[tx];
    if (FIXED || bx * 3 + by != 3001 || !by) sync();
    out[tx] = s[255 - tx];
}

KERNEL(256) three_options_at_once(const float* in, float* out, int a, int b, const int* c) {
    SHARED float s[256];
    s[tx] = in[tx];
    if (FIXED | (a != 3) | (b != 500) | (*c != 9)) sync();
    out[tx] = s[255 - tx];
}

KERNEL(256) float_option(const float* in, float* out, float beta, long n) {
    SHARED float s[256];
    s[tx] = in[tx];
    if (FIXED || beta != 0.5f || n < (1L << 33)) sync();
    out[tx] = s[255 - tx];
}

// What every microbenchmark shares: its arguments, its walk through memory, and its record.
#define ARGUMENTS const char* data, u64* records, u32 trips, u32 start, u32 span, u32 zero

constexpr u32 RING = 128 << 10;  // bytes of LDS that fetches fill in turn, where they go to LDS

// Workgroup n runs on die n % DIES. Each die has regions of its own, of `span` bytes, and SHARE neighbours on it read
// the same one. Each fetch takes ROW bytes from each 128-byte line that it touches. The FETCHES of a trip take
// neighbouring lines, so that they share one address. With STREAMS, rows lie far apart as in a large matrix, a trip
// takes the next bytes of each, and any row past LAST_ROW is that one again.
template <u32 ROW, u32 FETCHES, u32 THREADS, bool STREAMS, u32 LAST_ROW, u32 SHARE, u32 DIES> struct Walk {
    static constexpr u32 ROWS = THREADS * 16 / ROW, STRIDE = STREAMS ? ROW : ROWS * FETCHES * 128;
    const char* region;
    u32 lane_offset, length, position = 0, landing = thread_id() * 16;

    DEVICE Walk(const char* data, u32 start, u32 span)
        : region(data + start + u64(workgroup_id() / DIES / SHARE * DIES + workgroup_id() % DIES) * span),
          lane_offset(row() * (STREAMS ? span / ROWS : FETCHES * 128) + thread_id() * 16 % ROW),
          length(STREAMS ? span / ROWS : span) {}
    DEVICE static u32 row() { return thread_id() * 16 / ROW < LAST_ROW ? thread_id() * 16 / ROW : LAST_ROW; }
    DEVICE const char* base() const { return region + position; }
    DEVICE void advance() {
        position = position + STRIDE < length ? position + STRIDE : 0;
        landing = (landing + FETCHES * THREADS * 16) % RING;
    }
};

// For each wave: the cycles of its life, the clock at the start and end of the loop, and the sum of its laps' squares.
struct Record {
    u64 entry = clock_now(), ending = 0, start, stop, squares;
    u64* own;
    u32 last;

    DEVICE Record(u64* records, u32 waves) : own(records + (workgroup_id() * waves + thread_id() / LANES) * 4) {}
    // Where a wave lives on until its last store is done, another store stands in for that one.
    DEVICE void time_a_store() {
        if constexpr (!ENDS_AFTER_STORES) return;
        const u64 before = clock_now();
        own[0] = before;
        await_stores();
        ending = clock_now() - before;
    }
    DEVICE void open() {
        squares = 0;
        last = start = clock_now();
    }
    DEVICE void lap() {
        u32 now = clock_now();
        squares += u64(now - last) * (now - last);
        last = now;
    }
    DEVICE void close() { stop = clock_now(); }
    DEVICE void save(u32 digest) const {
        if (thread_id() % LANES) return;
        own[1] = start, own[2] = stop, own[3] = squares + digest;
        asm volatile("" ::: "memory");
        own[0] = clock_now() - entry + ending;
    }
};

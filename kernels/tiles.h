// What a kernel needs on any GPU: the edges of the matrices, and the stopwatch.

#define REPEAT(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define FOR_TRIPS(first, end) \
    if ((first) < (end)) _Pragma("unroll 1") for (int trip = (first), stop = at_least(end); trip < stop; ++trip)
#define SELDOM(condition) __builtin_expect(condition, 0)
#define INLINE __attribute__((always_inline))

DEVICE u32 least(u32 a, u32 b) { return a < b ? a : b; }

// Where a K step starts. A fetch for a step past the last one gets the last one again.
DEVICE u32 along(u32 step, u32 last_step, u32 step_bytes) { return least(step * step_bytes, last_step * step_bytes); }

DEVICE Sum accumulate(Sum total, u32 part) { return placed(total + __builtin_bit_cast(Sum, part)); }

template <int W> DEVICE void clear(Values<W>& values) { REPEAT(i, W) values.value[i] = hidden(Sum(0)); }
template <class T, int COUNT> DEVICE void keep_all(T (&array)[COUNT]) { REPEAT(i, COUNT) keep(array[i]); }

// A workgroup's tile of the output, whose elements have BYTES each.
template <int M, int N, int TILE_M, int TILE_N, int BYTES> struct OutputTile {
    char* first_element;

    // COUNT sums, from `first` on, to neighbouring columns. Only a matrix smaller than the tile needs masks.
    template <int COUNT, class T> DEVICE void put(u32 row, u32 column, const T& sums, int first = 0) const {
        char* address = first_element + (row * N + column) * BYTES;
        if (M < TILE_M && row >= limit(M)) return;
        if constexpr (N % COUNT == 0) {
            if (N >= TILE_N || column < limit(N)) store<COUNT>(address, sums, first);
        } else {
            REPEAT(i, COUNT) if (N >= TILE_N || column + i < limit(N)) store<1>(address + i * BYTES, sums, first + i);
        }
    }
};

// Times a wave's steady K steps with no branch inside the loop, by running the loop in three laps: the first trips,
// the timed ones, and the last, whose fetches find their lines in cache. A short loop is one lap, timed whole.
template <int UNROLL> struct Stopwatch {
    const int steps, trips = steps / UNROLL, margin = trips < 8 ? 0 : 2, laps = margin ? 3 : 1;
    int lap = 0;
    u32 cycles = 0;

    DEVICE bool running() const { return lap < laps; }

    // Returns the trip at which the lap ends.
    DEVICE int start_lap(int trip) {
        cycles = (u32)clock_now() - (lap == 2 ? cycles : 0);
        ++lap;
        if (!margin) return trips ? at_least(trips) : 0;
        return beyond(trip, lap == laps ? trips : lap == 1 ? margin : trips - margin);
    }

    DEVICE void stop(u64* out, int waves) {
        if (!margin) cycles = (u32)clock_now() - cycles;
        u64* slot = out + 2 * (workgroup_id() * waves + wave_id());
        if (lane_id() == 0) slot[0] = cycles, slot[1] = margin ? (trips - 2 * margin) * UNROLL : steps;
    }
};

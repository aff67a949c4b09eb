// Arithmetic on single registers: one function for each step of an online softmax, in units of log 2.
// The kernel defines LOG2_SCALE, which takes a product of Q and K to those units, and RAISE_BY.

// A score that counts for nothing, and a first maximum. Both are finite, so that no difference is a NaN.
constexpr float MASKED = -3e38f, NO_MAXIMUM = -1e30f;

template <int W> DEVICE void lower(Values<W>& values) {
    REPEAT(i, W) values.value[i] = hidden(NO_MAXIMUM);
}

DEVICE float same(float x) { return x; }
DEVICE float plus(float x, float y) { return placed(x + y); }
DEVICE float times(float x, float y) { return placed(x * y); }
DEVICE float max2(float x, float y) { return placed(larger(x, y)); }
DEVICE float max3(float x, float y, float z) { return placed(larger(larger(x, y), z)); }
DEVICE float power_of_2(float x) { return placed(exp2_of(x)); }
DEVICE float inverse_of(float x) { return placed(reciprocal(x)); }

// With the lane that is `distance` away.
DEVICE float max_across(float x, int distance) {
    const Pair pair = exchanged(x, distance);
    return max2(pair.one, pair.other);
}

DEVICE float sum_across(float x, int distance) {
    const Pair pair = exchanged(x, distance);
    return plus(pair.one, pair.other);
}

// `last` is the last key that a lane's row may see, counted from the lane's first in this K step.
DEVICE u32 last_visible(u32 last) { return placed(hidden(last)); }
DEVICE float mask(float score, u32 last, int key) { return placed(key <= (int)last ? score : MASKED); }

// A row's maximum is raised only where a score exceeds it by more than RAISE_BY, so the sums seldom need rescaling.
DEVICE float in_log2(float score) { return times(score, LOG2_SCALE); }
DEVICE float drop_from(float top, float maximum) { return placed(maximum - top); }
DEVICE float raise_maximum(float drop, float top, float maximum) { return placed(drop < -RAISE_BY ? top : maximum); }
DEVICE float drop_if_raised(float drop) { return placed(drop < -RAISE_BY ? drop : 0.0f); }
DEVICE float below(float score, float maximum) { return placed(__builtin_fmaf(score, LOG2_SCALE, -maximum)); }
DEVICE u32 pack(float low, float high) { return placed(as_inputs(low, high)); }

#include "replica/throttle.h"

/* A pause earns this much credit, which makes up for the time between fetches. */
enum { CREDIT_MAX_MS = 100 };

/* Beyond any network, and small enough for the sums below. */
#define RATE_MAX (INT64_C(1) << 40)
#define PAUSE_MAX_MS (INT64_C(1) << 22)

static void throttle_pay_off(struct throttle *throttle, int64_t now_ms, int64_t rate) {
    rate = MIN(rate, RATE_MAX);
    int64_t paid = MIN(now_ms - throttle->updated_ms, PAUSE_MAX_MS) * rate;
    throttle->debt_millibytes = MAX(throttle->debt_millibytes - paid, -CREDIT_MAX_MS * rate);
    throttle->updated_ms = now_ms;
}

void throttle_charge(struct throttle *throttle, int64_t now_ms, int64_t rate, size_t size) {
    throttle_pay_off(throttle, now_ms, rate);
    throttle->debt_millibytes += (int64_t)size * 1000;
}

int64_t throttle_wait_ms(struct throttle *throttle, int64_t now_ms, int64_t rate) {
    throttle_pay_off(throttle, now_ms, rate);
    if (rate == 0) return THROTTLE_WAIT_MAX_MS;
    if (throttle->debt_millibytes <= 0) return 0;
    return MIN(throttle->debt_millibytes / rate + 1, THROTTLE_WAIT_MAX_MS);
}

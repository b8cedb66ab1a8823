/* The `_clock` module: clocks and calendar conversions, under `time`. */
#include "vm/types/types.h"

#include <errno.h>
#include <math.h>
#include <time.h>

enum { NANOSECONDS = 1000000000, LONGEST_NAP = NANOSECONDS / 20, CALENDAR_FIELDS = 9 };

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NANOSECONDS + now.tv_nsec;
}

NATIVE(clock_seconds) {
    return value_float((double)read_clock(vm->variant) / NANOSECONDS);
}

NATIVE(clock_nanoseconds) {
    return value_int(read_clock(vm->variant));
}

/* In short naps, so that an interrupt from another thread ends it. Each microsecond is a step of the budget. */
NATIVE(clock_sleep) {
    if (!(args[0].number >= 0))
        return vm_raise(vm, ValueError, "sleep length must be non-negative");
    double end = read_clock(CLOCK_MONOTONIC) + args[0].number * NANOSECONDS, left;
    while ((left = end - read_clock(CLOCK_MONOTONIC)) > 0) {
        long nap = fmin(left, LONGEST_NAP);
        if (!vm_spend_steps(vm, nap / 1000))
            return VALUE_EMPTY;
        nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
        if (!vm_poll(vm))
            return VALUE_EMPTY;
    }
    return VALUE_NONE;
}

/* The nine fields of a struct_time, then the zone's name and its offset. */
NATIVE(clock_split) {
    struct tm t;
    time_t seconds = fabs(args[0].number) < 1e18 ? (time_t)floor(args[0].number) : INT64_MAX;
    if (!(args[1].integer ? localtime_r : gmtime_r)(&seconds, &t))
        return vm_raise(vm, OverflowError, "timestamp out of range");
    return TUPLE_OF_OWNED(vm, value_int(t.tm_year + 1900L), value_int(t.tm_mon + 1), value_int(t.tm_mday),
                          value_int(t.tm_hour), value_int(t.tm_min), value_int(t.tm_sec),
                          value_int((t.tm_wday + 6) % 7), value_int(t.tm_yday + 1), value_int(t.tm_isdst),
                          str_printf(vm, "%s", t.tm_zone), value_int(t.tm_gmtoff));
}

static bool read_calendar(VM *vm, const Tuple *fields, struct tm *t) {
    int64_t f[CALENDAR_FIELDS];
    if (fields->count != CALENDAR_FIELDS)
        return vm_fail(vm, TypeError, "a time tuple has %d items, not %zu", CALENDAR_FIELDS, fields->count);
    for (size_t i = 0; i < CALENDAR_FIELDS; i++) {
        if (!value_to_int(vm, fields->items[i], &f[i]))
            return false;
        if (f[i] < -NANOSECONDS || f[i] > NANOSECONDS)
            return vm_fail(vm, OverflowError, "item %zu of the time tuple is out of range", i);
    }
    *t = (struct tm){f[5], f[4], f[3], f[2], f[1] - 1, f[0] - 1900, (f[6] + 1) % 7, f[7] - 1, f[8]};
    return true;
}

NATIVE(clock_mktime) {
    struct tm t;
    return read_calendar(vm, as_tuple(args[0]), &t) ? value_float(mktime(&t)) : VALUE_EMPTY;
}

NATIVE(clock_format) {
    struct tm t;
    if (!read_calendar(vm, as_tuple(args[1]), &t))
        return VALUE_EMPTY;
    t.tm_zone = as_str(args[2])->bytes;
    t.tm_gmtoff = args[3].integer;
    Buffer text = vm_buffer(vm);
    size_t room = 32 * as_str(args[0])->length + 1;
    if (buffer_extend(&text, room))
        text.length = strftime(text.bytes, room, as_str(args[0])->bytes, &t);
    Value result = text.failed ? vm_raise_out_of_memory(vm) : str_decode(vm, text.bytes, text.length, NULL, "replace");
    buffer_free(&text);
    return result;
}

const ModuleSpec clock_module = {
    .name = "_clock",
    .functions = (const NativeSpec[]){{"time", clock_seconds, "", .variant = CLOCK_REALTIME},
                                      {"time_ns", clock_nanoseconds, "", .variant = CLOCK_REALTIME},
                                      {"monotonic", clock_seconds, "", .variant = CLOCK_MONOTONIC},
                                      {"monotonic_ns", clock_nanoseconds, "", .variant = CLOCK_MONOTONIC},
                                      {"process_time", clock_seconds, "", .variant = CLOCK_PROCESS_CPUTIME_ID},
                                      {"process_time_ns", clock_nanoseconds, "", .variant = CLOCK_PROCESS_CPUTIME_ID},
                                      {"sleep", clock_sleep, "seconds: float, /"},
                                      {"split", clock_split, "seconds: float, local: bool, /"},
                                      {"mktime", clock_mktime, "fields: tuple, /"},
                                      {"format", clock_format, "format: str, fields: tuple, zone: str, offset: int, /"},
                                      {0}},
};

/* `list.sort`: a stable merge sort of small records. Where the keys allow, each gets a 64-bit rank that settles most
 * comparisons, or for plain numbers all. The list is rearranged only at the end, so a failure leaves it as it was. */
#include "vm/types/collection/item.h"

#include <endian.h>
#include <math.h>

enum { POLLED_RECORDS = 256 };

typedef enum KeyKind { KEYS_INT, KEYS_FLOAT, KEYS_STR, KEYS_ANY } KeyKind;

typedef struct Record {
    int64_t rank; /* A key with a lower rank is less. */
    size_t position;
} Record;

typedef struct Sorter {
    VM *vm;
    const Value *keys;
    bool failed; /* Comparisons then give false at once, and the sort runs out. */
    Record *spare;
} Sorter;

/* What a key is ranked by: itself, or if the keys are tuples, its first item. */
static Value lead_of(Value key, bool tuples) {
    if (!tuples)
        return key;
    return value_is_exactly(key, &tuple_type) && as_tuple(key)->count > 0 ? as_tuple(key)->items[0] : VALUE_NONE;
}

static KeyKind kind_of(Value lead) {
    if (lead.tag == TAG_INT)
        return KEYS_INT;
    if (lead.tag == TAG_FLOAT && !isnan(lead.number))
        return KEYS_FLOAT;
    return value_is_exactly(lead, &str_type) ? KEYS_STR : KEYS_ANY;
}

static int64_t rank_of(Value lead, KeyKind kind) {
    uint64_t first_bytes = 0;
    switch (kind) {
    case KEYS_INT: return lead.integer;
    case KEYS_FLOAT: return lead.integer < 0 ? -(lead.integer & INT64_MAX) : lead.integer; /* Sign and magnitude. */
    case KEYS_STR:
        memcpy(&first_bytes, as_str(lead)->bytes, as_str(lead)->length < 8 ? as_str(lead)->length : 8);
        return (int64_t)(be64toh(first_bytes) >> 1);
    default: return 0;
    }
}

static bool key_is_less(Sorter *sorter, Value left, Value right) {
    if (value_is_exactly(left, &str_type) && value_is_exactly(right, &str_type))
        return str_order(as_str(left), as_str(right)) < 0;
    int less = !sorter->failed && vm_poll(sorter->vm) ? value_compare_truth(sorter->vm, COMPARE_LESS, left, right) : -1;
    sorter->failed = less < 0;
    return less > 0;
}

/* The functions below are compiled twice: with `ranked`, the ranks say all. */
INLINE bool is_less(Sorter *sorter, const Record *left, const Record *right, bool ranked) {
    if (ranked || left->rank != right->rank)
        return left->rank < right->rank;
    return key_is_less(sorter, sorter->keys[left->position], sorter->keys[right->position]);
}

/* The length of the ordered run at the start. One that strictly falls is turned round. */
INLINE size_t take_run(Sorter *sorter, Record *records, size_t count, bool ranked) {
    bool falls = is_less(sorter, records + 1, records, ranked);
    size_t length = 2;
    while (length < count && is_less(sorter, records + length, records + length - 1, ranked) == falls)
        length++;
    for (size_t low = 0, high = length - 1; falls && low < high; low++, high--) {
        Record record = records[low];
        records[low] = records[high];
        records[high] = record;
    }
    return length;
}

INLINE void insert_rest(Sorter *sorter, Record *records, size_t ordered, size_t count, bool ranked) {
    for (size_t i = ordered; i < count; i++) {
        Record record = records[i];
        size_t low = 0, high = i;
        if (ranked) {
            for (; high > 0 && record.rank < records[high - 1].rank; high--)
                records[high] = records[high - 1];
        } else {
            while (low < high) {
                size_t middle = low + (high - low) / 2;
                if (is_less(sorter, &record, records + middle, ranked))
                    high = middle;
                else
                    low = middle + 1;
            }
            memmove(records + high + 1, records + high, (i - high) * sizeof(Record));
        }
        records[high] = record;
    }
}

INLINE void merge(Sorter *sorter, Record *records, size_t middle, size_t count, bool ranked) {
    if (!is_less(sorter, records + middle, records + middle - 1, ranked))
        return;
    const Record *left = memcpy(sorter->spare, records, middle * sizeof(Record)), *left_end = left + middle;
    const Record *right = records + middle, *right_end = records + count;
    while (left < left_end && right < right_end) {
        bool from_right = is_less(sorter, right, left, ranked);
        *records++ = *(from_right ? right : left);
        right += from_right;
        left += !from_right;
    }
    memcpy(records, left, (left_end - left) * sizeof(Record));
}

typedef void SortFunction(Sorter *sorter, Record *records, size_t count, size_t ordered);

/* The first `ordered` records are known to be in order. */
INLINE void sort_records(Sorter *sorter, Record *records, size_t count, size_t ordered, SortFunction *recurse,
                         bool ranked) {
    if (count >= POLLED_RECORDS && (sorter->failed || (sorter->failed = !vm_poll(sorter->vm))))
        return;
    if (ordered == 0)
        ordered = take_run(sorter, records, count, ranked);
    if (ordered >= count)
        return;
    if (count < (ranked ? 12 : 64)) {
        insert_rest(sorter, records, ordered, count, ranked);
        return;
    }
    size_t middle = count / 2;
    recurse(sorter, records, middle, ordered);
    recurse(sorter, records + middle, count - middle, ordered > middle ? ordered - middle : 0);
    if (!sorter->failed)
        merge(sorter, records, middle, count, ranked);
}

static void sort_by_rank(Sorter *sorter, Record *records, size_t count, size_t ordered) {
    sort_records(sorter, records, count, ordered, sort_by_rank, true);
}

static void sort_by_key(Sorter *sorter, Record *records, size_t count, size_t ordered) {
    sort_records(sorter, records, count, ordered, sort_by_key, false);
}

static bool sort_items(VM *vm, Value *items, const Value *keys, size_t count, bool reverse) {
    if (count < 2)
        return true;
    size_t size = (count + count / 2) * sizeof(Record);
    Record *records = vm_allocate(vm, size);
    if (!records)
        return false;
    Sorter sorter = {vm, keys, false, records + count};
    bool tuples = value_is_tuple(keys[0]);
    KeyKind kind = kind_of(lead_of(keys[0], tuples));
    for (size_t i = 1; i < count && kind != KEYS_ANY; i++)
        if (kind_of(lead_of(keys[i], tuples)) != kind)
            kind = KEYS_ANY;
    /* Reversing both before and after keeps equal items in their order. */
    for (size_t i = 0; i < count && !(sorter.failed = !vm_poll_seldom(vm, i)); i++)
        records[reverse ? count - 1 - i : i] = (Record){rank_of(lead_of(keys[i], tuples), kind), i};
    (kind < KEYS_STR && !tuples ? sort_by_rank : sort_by_key)(&sorter, records, count, 0);
    if (!sorter.failed) {
        _Static_assert(sizeof(Record) == sizeof(Value), "each record gives way to its item");
        for (size_t i = 0; i < count && !(sorter.failed = !vm_poll_seldom(vm, i)); i++)
            memcpy(records + i, items + records[i].position, sizeof(Value));
        for (size_t i = 0; i < count && !sorter.failed; i++)
            memcpy(items + i, records + (reverse ? count - 1 - i : i), sizeof(Value));
    }
    vm_deallocate(vm, records, size);
    return !sorter.failed;
}

static bool sort_with_function(VM *vm, Value *items, size_t count, Value function, bool reverse) {
    Value *keys = vm_allocate(vm, count * sizeof(Value));
    size_t made = 0;
    while (keys && made < count && !value_is_empty(keys[made] = value_call(vm, function, items + made, 1, NULL)))
        made++;
    bool sorted = keys && made == count && sort_items(vm, items, keys, count, reverse);
    values_release(vm, keys, made);
    vm_deallocate(vm, keys, count * sizeof(Value));
    return sorted;
}

bool list_sort(VM *vm, List *list, Value key, bool reverse) {
    /* Script code sees an empty list meanwhile, so it cannot move the items. */
    List taken = *list;
    list->items = NULL;
    list->count = list->capacity = 0;
    bool sorted = value_is_given(key) ? sort_with_function(vm, taken.items, taken.count, key, reverse)
                                      : sort_items(vm, taken.items, taken.items, taken.count, reverse);
    List intruders = *list;
    list->items = taken.items;
    list->count = taken.count;
    list->capacity = taken.capacity;
    if (sorted && intruders.items)
        sorted = vm_fail(vm, ValueError, "list modified during sort");
    list_clear(vm, &intruders);
    return sorted;
}

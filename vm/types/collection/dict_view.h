/* Iterators over a dict, and the live views that `keys`, `values` and `items` give. */
#pragma once

#include "vm/types/collection/dict.h"

typedef enum DictPart { DICT_KEYS, DICT_VALUES, DICT_ITEMS } DictPart;

Value dict_iterator_new(VM *vm, Dict *dict, DictPart part, bool backward);
Value dict_view_new(VM *vm, Dict *dict, DictPart part);

/* Whether `dict` maps `key` to something equal to `value`: 1, 0, or -1 for failure. */
int dict_has_item(VM *vm, const Dict *dict, Value key, Value value);

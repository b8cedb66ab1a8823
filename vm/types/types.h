/* All the built-in types at once, for code that uses several. */
#pragma once

#include "vm/types/collection/dict.h"
#include "vm/types/collection/list.h"
#include "vm/types/collection/range.h"
#include "vm/types/collection/set.h"
#include "vm/types/collection/slice.h"
#include "vm/types/collection/tuple.h"
#include "vm/types/format/format.h"
#include "vm/types/number/complex.h"
#include "vm/types/number/float.h"
#include "vm/types/number/int.h"
#include "vm/types/text/bytes.h"
#include "vm/types/text/str.h"

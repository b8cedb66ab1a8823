/* Lists the calls that a capture sees, for stdlib/tensorc/export/. It runs no script code while it notes one. */
#include "stdlib/tensor/bindings.h"

#include "ops/primitives/logical.h"
#include "ops/transform/capture.h"

typedef struct Listing {
    Capture capture;
    VM *vm;
    Flavour flavour;
    Value wholes;
    List *calls;
} Listing;

#define INTEGERS(...) tuple_from_integers(vm, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

static const char *name_of(const Call *call) {
    static const char *const views[] = {"reshape", "broadcast", "permute", "slice_view", "strided"};
#define X(name, spelling, ...) [PRIMITIVE_##name] = #spelling,
    static const char *const others[] = {OTHER_PRIMITIVES(X)};
#undef X
    if (call->primitive == PRIMITIVE_VIEW)
        return views[((const View *)call->attributes)->kind];
    return others[call->primitive] ?: primitive_name(call->primitive);
}

static Value view_attributes(VM *vm, const View *view, size_t source_rank) {
    size_t rank = (size_t)view->shape.rank;
    int64_t axes[MAX_RANK];
    if (view->kind == VIEW_STRIDED)
        return TUPLE_OF_OWNED(vm, value_int(view->starts[0]), tuple_from_integers(vm, view->steps, rank));
    if (view->kind != VIEW_PERMUTE && view->kind != VIEW_SLICE)
        return value_object(tuple_new(vm, 0));
    for (size_t axis = 0; axis < rank; axis++)
        axes[axis] = (int64_t)view->axes[axis];
    if (view->kind == VIEW_PERMUTE)
        return tuple_from_integers(vm, axes, rank);
    return TUPLE_OF_OWNED(vm, tuple_from_integers(vm, axes, rank), tuple_from_integers(vm, view->starts, source_rank),
                          tuple_from_integers(vm, view->steps, rank));
}

/* What the shapes and dtypes of a call leave unsaid. */
static Value attributes_of(VM *vm, const Call *call) {
    const UpdateAttributes *update = call->attributes;
    const ReduceAttributes *reduce = call->attributes;
    const AxisAttributes *along = call->attributes;
    const IndexAttributes *index = call->attributes;
    const Transposed *transposed = call->attributes;
    const Composite *composite = call->attributes;
    const Attention *attention = call->attributes;
    const Window *window = call->attributes;
    switch (call->primitive) {
    case PRIMITIVE_VIEW: return view_attributes(vm, call->attributes, (size_t)call->inputs[0]->shape.rank);
    case PRIMITIVE_UPDATE:
        return TUPLE_OF_OWNED(vm, value_int(update->combine), value_int(update->region.offset),
                              tuple_from_integers(vm, update->region.strides, (size_t)update->region.shape.rank),
                              shape_value(vm, &update->region.shape));
    case PRIMITIVE_CONCATENATE: return INTEGERS(*(const int64_t *)call->attributes);
    case PRIMITIVE_REDUCE: return INTEGERS(reduce->combine, reduce->axes, reduce->keep_axes);
    case PRIMITIVE_ARG_REDUCE:
    case PRIMITIVE_SCAN:
    case PRIMITIVE_ARGSORT:
    case PRIMITIVE_TOP_K:
    case PRIMITIVE_GATHER:
    case PRIMITIVE_SCATTER: return INTEGERS(along->axis, along->combine, along->reverse);
    case PRIMITIVE_CHECK_INDEX: return INTEGERS(index->size, index->axis >= 0);
    case PRIMITIVE_RANDOM: return INTEGERS(((const RandomAttributes *)call->attributes)->distribution);
    case PRIMITIVE_MATMUL: return INTEGERS(transposed->a, transposed->b);
    case PRIMITIVE_SOFTMAX:
    case PRIMITIVE_LOG_SOFTMAX: return INTEGERS(composite->axes);
    case PRIMITIVE_GELU: return INTEGERS(composite->approximate);
    case PRIMITIVE_HARDTANH: return TUPLE_OF_OWNED(vm, value_float(composite->low), value_float(composite->high));
    case PRIMITIVE_NORMALIZE: return TUPLE_OF_OWNED(vm, value_int(composite->axes), value_float(composite->epsilon));
    case PRIMITIVE_ATTENTION:
        return TUPLE_OF_OWNED(
            vm, value_float(attention->scale), value_float(attention->fill),
            INTEGERS(attention->has_bias, attention->has_mask, attention->mask_hides, attention->zeroes_empty_rows),
            attention->lookback < MAX_ELEMENTS ? value_int(attention->lookback) : VALUE_NONE,
            attention->lookahead < MAX_ELEMENTS ? value_int(attention->lookahead) : VALUE_NONE);
    case PRIMITIVE_CONVOLVE:
    case PRIMITIVE_CONVOLVE_TRANSPOSED:
    case PRIMITIVE_WINDOW_PICK:
    case PRIMITIVE_WINDOW_SUM:
        return TUPLE_OF_OWNED(vm, value_int(window->groups),
                              tuple_from_integers(vm, window->size, (size_t)window->rank),
                              tuple_from_integers(vm, window->stride, (size_t)window->rank),
                              tuple_from_integers(vm, window->dilation, (size_t)window->rank),
                              tuple_from_integers(vm, window->padding, (size_t)window->rank));
    default: return value_object(tuple_new(vm, 0));
    }
}

/* New variables, which no later write of the script's reaches. */
static Value wrap_all(const Listing *listing, size_t count, Tensor *const tensors[]) {
    VM *vm = listing->vm;
    Tuple *tuple = tuple_new(vm, count);
    for (size_t i = 0; tuple && i < count; i++) {
        Tensor *seen = tensor_retain(level_sight(&listing->capture.level, tensors[i]));
        tuple->items[i] = flavour_wrap(vm, listing->flavour, tensor_with_mark(vm_runtime(vm), seen, (Mark){0}));
        if (value_is_empty(tuple->items[i])) {
            object_release(vm, tuple);
            return VALUE_EMPTY;
        }
    }
    return value_object(tuple);
}

static Value users_line(VM *vm) {
    const char *filename;
    SourceSpan span;
    Site site = vm_site(vm);
    if (!site || !vm_locate_site(vm, site, &filename, &span))
        filename = "<library>", span.line = 0;
    return TUPLE_OF_OWNED(vm, str_decode(vm, filename, strlen(filename), NULL, "surrogateescape"),
                          value_int(span.line));
}

static bool note_call(Capture *capture, const Call *call, Tensor *const results[]) {
    const Listing *listing = (Listing *)capture;
    VM *vm = listing->vm;
    Value row = TUPLE_OF_OWNED(vm, str_from_text(vm, name_of(call)),
                               wrap_all(listing, (size_t)call->input_count, call->inputs), attributes_of(vm, call),
                               wrap_all(listing, 1 + (size_t)call->further_count, results), users_line(vm));
    return list_append_owned(vm, listing->calls, row) ||
           error_set(&vm_runtime(vm)->error, ERROR_PENDING, "out of memory");
}

NATIVE(capture) {
    Listing listing = {{.note = note_call}, vm, tensor_flavour_of(&args[1], 1), args[2], as_list(args[3])};
    if (!flavour_class(vm, listing.flavour) || !capture_begin(vm_runtime(vm), &listing.capture))
        return raise_runtime_error(vm);
    Value result = value_call(vm, args[0], NULL, 0, NULL);
    capture_end(vm_runtime(vm), &listing.capture);
    return result;
}

/* NULL unless a capture is the innermost level. */
static const Listing *open_listing(const VM *vm) {
    const Level *level = vm_runtime(vm)->level;
    return level && level->takes_all ? (const Listing *)level : NULL;
}

NATIVE(is_capturing) {
    return value_bool(runtime_is_capturing(vm_runtime(vm)));
}

NATIVE(is_kept_whole) {
    const Listing *listing = open_listing(vm);
    if (LIKELY(!listing))
        return VALUE_FALSE;
    const Tensor *x = followed_value(vm, args[0]);
    int is_listed = x ? value_contains(vm, listing->wholes, args[1]) : -1;
    return is_listed < 0 ? VALUE_EMPTY : value_bool(is_listed && level_follows(&listing->capture.level, x));
}

static Value unknowns_like(const Listing *listing, const Tensors *models) {
    Runtime *runtime = vm_runtime(listing->vm);
    size_t mark = temporaries_mark(runtime), made = 0;
    for (; made < models->count; made++) {
        const Tensor *model = models->items[made];
        if (!temporary(runtime, capture_unknown(runtime, &listing->capture, model->dtype, &model->shape)))
            break;
    }
    Value unknowns = made == models->count ? wrap_all(listing, made, made ? runtime->temporaries.items + mark : NULL)
                                           : raise_runtime_error(listing->vm);
    temporaries_release(runtime, mark);
    return unknowns;
}

NATIVE(note_whole) {
    const Listing *listing = open_listing(vm);
    if (!listing)
        return vm_raise(vm, RuntimeError, "nothing is being captured");
    Tensors inputs = {0}, models = {0}, results = {0};
    bool has_operands = tensors_extend(vm, &inputs, args[1], false) && tensors_extend(vm, &models, args[3], false);
    Value unknowns = has_operands ? unknowns_like(listing, &models) : VALUE_EMPTY;
    bool noted = !value_is_empty(unknowns) && tensors_extend(vm, &results, unknowns, false) &&
                 list_append_owned(vm, listing->calls,
                                   TUPLE_OF_OWNED(vm, value_retain(args[0]),
                                                  wrap_all(listing, inputs.count, inputs.items), value_retain(args[2]),
                                                  wrap_all(listing, results.count, results.items), users_line(vm)));
    tensors_free(vm, &inputs);
    tensors_free(vm, &models);
    tensors_free(vm, &results);
    if (!noted)
        value_replace(vm, &unknowns, VALUE_EMPTY);
    return unknowns;
}

NATIVE(identify) {
    const Tensor *x = followed_value(vm, args[0]);
    if (!x)
        return VALUE_EMPTY;
    return TUPLE_OF_OWNED(vm, value_int((intptr_t)x),
                          TUPLE_OF_OWNED(vm, INTEGERS((intptr_t)x->data, x->dtype, x->offset),
                                         shape_value(vm, &x->shape),
                                         tuple_from_integers(vm, x->strides, (size_t)x->shape.rank)));
}

const NativeSpec capture_functions[] = {
    {"capture", capture, "function: callable, like, wholes: tuple, calls: list"},
    {"is_capturing", is_capturing, ""},
    {"is_kept_whole", is_kept_whole, "x, name: str"},
    {"note_whole", note_whole, "name: str, inputs, attributes: tuple, like"},
    {"identify", identify, "x"},
    {0},
};

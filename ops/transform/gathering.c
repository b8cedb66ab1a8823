#include "ops/transform/gathering.h"

#include "ops/dispatch/dispatch.h"
#include "ops/primitives/logical.h"
#include "ops/primitives/shorthand.h"

enum {
    FEWEST_STEPS = 4,
    SMALL_TERM = 1 << 16,    /* So many elements cost less to copy than a kernel costs to start. */
    MOST_ELEMENTS = 1 << 25, /* Of a loop's terms that are kept for one entry. */
};

typedef enum TermKind { TERM_OF_WEIGHT, TERM_OF_BIAS, TERM_OF_SLICE } TermKind;

/* Terms can be gathered if they agree in this. */
typedef struct Form {
    TermKind kind;
    int axis; /* That slices lie along; or for a weight, whether it was transposed. */
} Form;

typedef struct Terms {
    Form form;
    int64_t elements;
    int64_t start; /* Slices come last first, and so far reach from here to the end. */
    Array(Tensor *) gradients, lefts;
} Terms;

static int64_t columns_of(const Tensor *x) {
    return x->shape.sizes[x->shape.rank - 1];
}

/* Gathering copies each step's rows, and saves reading and writing the weight's gradient. */
static bool find_form_of_matmul(const Backward *backward, Form *form) {
    const Transposed *transposed = backward->attributes;
    const Tensor *g = backward->gradient;
    if (backward->input == 2) {
        *form = (Form){TERM_OF_BIAS, 0};
        return backward->shape.rank == 1 && backward->shape.sizes[0] == columns_of(g) && tensor_count(g) <= SMALL_TERM;
    }
    if (backward->input != 1 || backward->shape.rank != 2 || transposed->a || tensor_count(backward->a) == 0)
        return false;
    *form = (Form){TERM_OF_WEIGHT, transposed->b};
    int64_t copied = tensor_count(g) + tensor_count(backward->a);
    return copied <= SMALL_TERM || copied <= shape_count(&backward->shape);
}

/* Whether the view takes a range of one axis, and all of the others in order. `part` is its shape, with every axis. */
static bool find_form_of_slice(const Backward *backward, Form *form, Shape *part) {
    const View *view = backward->attributes;
    if (view->kind != VIEW_SLICE)
        return false;
    *part = backward->shape;
    for (int axis = 0; axis < part->rank; axis++)
        part->sizes[axis] = 1;
    for (int axis = 0, previous = NEW_AXIS; axis < view->shape.rank; axis++) {
        if (view->axes[axis] == NEW_AXIS)
            continue;
        if (view->axes[axis] < previous || (view->steps[axis] != 1 && view->shape.sizes[axis] > 1))
            return false;
        previous = (int)view->axes[axis];
        part->sizes[previous] = view->shape.sizes[axis];
    }
    int partial_axes = 0;
    for (int axis = 0; axis < part->rank; axis++) {
        if (part->sizes[axis] != backward->shape.sizes[axis]) {
            *form = (Form){TERM_OF_SLICE, axis};
            partial_axes++;
        }
    }
    return partial_axes == 1;
}

static bool make_room(Gathering *gathering, uint32_t entry, Form form) {
    Allocator *allocator = gathering->runtime->allocator;
    if (!gathering->terms &&
        !(gathering->terms = memory_allocate_zeroed(allocator, gathering->tape->entries.count, sizeof(Terms *))))
        return false;
    Terms **terms = &gathering->terms[entry];
    if (!*terms && (*terms = memory_allocate_zeroed(allocator, 1, sizeof **terms)))
        (*terms)->form = form;
    return *terms && array_reserve(allocator, &(*terms)->gradients, 1) &&
           (form.kind != TERM_OF_WEIGHT || array_reserve(allocator, &(*terms)->lefts, 1));
}

static void drop_terms(Gathering *gathering, uint32_t entry) {
    Runtime *runtime = gathering->runtime;
    Terms *terms = gathering->terms[entry];
    for (size_t i = 0; i < terms->gradients.count; i++)
        tensor_release(runtime, terms->gradients.items[i]);
    for (size_t i = 0; i < terms->lefts.count; i++)
        tensor_release(runtime, terms->lefts.items[i]);
    array_free(runtime->allocator, &terms->gradients);
    array_free(runtime->allocator, &terms->lefts);
    memory_free(runtime->allocator, terms, sizeof *terms);
    gathering->terms[entry] = NULL;
}

static bool keep_term(Gathering *gathering, uint32_t entry, Form form, Tensor *gradient, Tensor *left) {
    if (!gradient || !make_room(gathering, entry, form)) {
        if (gathering_holds(gathering, entry) && gathering->terms[entry]->gradients.count == 0)
            drop_terms(gathering, entry);
        return false;
    }
    Terms *terms = gathering->terms[entry];
    terms->gradients.items[terms->gradients.count++] = tensor_retain(gradient);
    terms->elements += tensor_count(gradient) + (left ? tensor_count(left) : 0);
    if (left)
        terms->lefts.items[terms->lefts.count++] = tensor_retain(left);
    return true;
}

bool gathering_takes(Gathering *gathering, uint32_t entry, const Backward *backward) {
    Runtime *runtime = gathering->runtime;
    const uint32_t uses = gathering->tape->entries.items[entry].uses;
    Tensor *g = backward->gradient;
    /* A stretch decides what to recompute by which of its entries have a gradient so far. */
    if (uses < 2 || gathering->tape->stretches.count > 0 || dtype_is_complex(g->dtype) || tensor_count(g) == 0)
        return false;
    Form form;
    Shape part;
    bool is_step =
        backward->primitive == PRIMITIVE_MATMUL && uses >= FEWEST_STEPS && find_form_of_matmul(backward, &form);
    if (!is_step && !(backward->primitive == PRIMITIVE_VIEW && find_form_of_slice(backward, &form, &part)))
        return false;
    const Terms *terms = gathering->terms ? gathering->terms[entry] : NULL;
    if (terms && (terms->form.kind != form.kind || terms->form.axis != form.axis))
        return false;
    if (is_step)
        return keep_term(gathering, entry, form, g, form.kind == TERM_OF_WEIGHT ? backward->a : NULL);

    int64_t start = ((const View *)backward->attributes)->starts[form.axis];
    bool adjoins = start + part.sizes[form.axis] == (terms ? terms->start : backward->shape.sizes[form.axis]);
    if (!adjoins || !keep_term(gathering, entry, form, RESHAPE(g, &part), NULL))
        return false;
    gathering->terms[entry]->start = start;
    return true;
}

bool gathering_is_full(const Gathering *gathering, uint32_t entry) {
    const Terms *terms = gathering->terms[entry];
    return terms->form.kind == TERM_OF_SLICE ? terms->start == 0 : terms->elements >= MOST_ELEMENTS;
}

/* Takes over `value`. False if that is NULL. */
static bool replace(Runtime *runtime, Tensor **place, Tensor *value) {
    tensor_release(runtime, *place);
    return (*place = value) != NULL;
}

static Tensor *join_rows(Runtime *runtime, Tensor **matrices, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!replace(runtime, &matrices[i],
                     tensor_reshape(runtime, matrices[i], &(Shape){2, {-1, columns_of(matrices[i])}})))
            return NULL;
    return KEEP(tensor_concatenate(runtime, count, matrices, 0));
}

static Tensor *sum_for_weight(Runtime *runtime, Terms *terms) {
    Tensor *g = join_rows(runtime, terms->gradients.items, terms->gradients.count);
    Tensor *left = g ? join_rows(runtime, terms->lefts.items, terms->lefts.count) : NULL;
    Tensor *inputs[] = {terms->form.axis ? g : left, terms->form.axis ? left : g};
    return KEEP(apply(runtime, PRIMITIVE_MATMUL, 2, inputs, &(Transposed){.a = true}, sizeof(Transposed)));
}

/* If the entry is a permutation, the slices are joined in the order of its source, whose gradient is then dense. */
static Tensor *join_slices(Runtime *runtime, const Tape *tape, const Entry *entry, Terms *terms) {
    const int axis = terms->form.axis;
    if (terms->start > 0) {
        Shape rest = terms->gradients.items[0]->shape;
        rest.sizes[axis] = terms->start;
        Tensor *zeros = FULL(terms->gradients.items[0]->dtype, &rest, 0);
        if (!zeros)
            return NULL;
        if (!array_push(runtime->allocator, &terms->gradients, zeros)) {
            error_out_of_memory(&runtime->error);
            return NULL;
        }
        tensor_retain(zeros);
    }
    Tensor **parts = terms->gradients.items;
    const size_t count = terms->gradients.count;
    for (size_t i = 0; i < count / 2; i++) {
        Tensor *later = parts[i];
        parts[i] = parts[count - 1 - i];
        parts[count - 1 - i] = later;
    }
    const View *view = entry_attributes(tape, entry);
    if (entry->kind != ENTRY_CALL || entry->primitive != PRIMITIVE_VIEW || view->kind != VIEW_PERMUTE)
        return KEEP(tensor_concatenate(runtime, count, parts, axis));
    const View inverse = view_inverse_permutation(view);
    for (size_t i = 0; i < count; i++)
        if (!replace(runtime, &parts[i], tensor_view(runtime, parts[i], &inverse)))
            return NULL;
    return KEEP(tensor_view(runtime, KEEP(tensor_concatenate(runtime, count, parts, view->axes[axis])), view));
}

Tensor *gathering_finish(Gathering *gathering, uint32_t entry) {
    Runtime *runtime = gathering->runtime;
    Terms *terms = gathering->terms[entry];
    Tensor *sum;
    if (terms->form.kind == TERM_OF_WEIGHT)
        sum = sum_for_weight(runtime, terms);
    else if (terms->form.kind == TERM_OF_BIAS)
        sum = join_rows(runtime, terms->gradients.items, terms->gradients.count);
    else
        sum = join_slices(runtime, gathering->tape, &gathering->tape->entries.items[entry], terms);
    drop_terms(gathering, entry);
    return sum;
}

void gathering_free(Gathering *gathering) {
    const size_t count = gathering->tape->entries.count;
    for (uint32_t entry = 0; gathering->terms && entry < count; entry++)
        if (gathering->terms[entry])
            drop_terms(gathering, entry);
    memory_free(gathering->runtime->allocator, gathering->terms, count * sizeof(Terms *));
}

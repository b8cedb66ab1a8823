/* The backward pass: one walk down the tape, with no recursion. */
#include "ops/transform/gathering.h"

#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"
#include "ops/transform/nan_watch.h"

#include <string.h>

/* From the first gradient of this many elements on, the pass is recorded, in PyNative mode too: no script can look at
 * its steps, and fusing them saves far more than it costs. */
enum { FUSED_ELEMENTS = 1 << 14 };

typedef struct Walk {
    Runtime *runtime;
    Tape *tape;
    Tensor **gradients; /* One for each entry: owned, or NULL for none so far. */
    bool is_recording;
    size_t hooks_left; /* The tape's hooks below this are still to come. */
    Gathering gathering;
} Walk;

static void start_recording(Walk *walk) {
    runtime_enter_graph(walk->runtime);
    walk->is_recording = true;
}

static bool stop_recording(Walk *walk) {
    bool was_recording = walk->is_recording;
    walk->is_recording = false;
    return !was_recording || runtime_leave_graph(walk->runtime);
}

/* Sums away the axes along which `shape` was broadcast. */
static Tensor *unbroadcast(Runtime *runtime, Tensor *gradient, const Shape *shape) {
    if (!gradient || LIKELY(shape_equal(&gradient->shape, shape)))
        return gradient;
    if (!shape_broadcasts_to(shape, &gradient->shape))
        return BROADCAST(gradient, shape);
    int extra = gradient->shape.rank - shape->rank;
    AxisSet axes = all_axes(extra);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->sizes[axis] != gradient->shape.sizes[axis + extra])
            axes |= 1u << (axis + extra);
    return RESHAPE(KEEP(tensor_reduce(runtime, gradient, COMBINE_ADD, axes, extra == 0)), shape);
}

static bool store(Walk *walk, uint32_t index, Tensor *gradient) {
    if (!gradient)
        return false;
    tensor_retain(gradient);
    tensor_release(walk->runtime, walk->gradients[index]);
    walk->gradients[index] = gradient;
    return true;
}

static bool accumulate(Walk *walk, uint32_t index, const Shape *shape, Tensor *gradient) {
    Runtime *runtime = walk->runtime;
    Dtype dtype = walk->tape->entries.items[index].dtype;
    gradient = unbroadcast(runtime, gradient, shape);
    if (gradient && gradient->dtype != dtype)
        gradient = CAST(gradient, dtype);
    return store(walk, index, walk->gradients[index] ? ADD(walk->gradients[index], gradient) : gradient);
}

static bool accumulate_unshaped(Walk *walk, uint32_t index, Tensor *gradient) {
    Shape shape;
    entry_shape(walk->tape, &walk->tape->entries.items[index], &shape);
    return accumulate(walk, index, &shape, gradient);
}

static bool accumulate_gathered(Walk *walk, uint32_t index) {
    Runtime *runtime = walk->runtime;
    size_t mark = temporaries_mark(runtime);
    runtime->rewriter.pauses++;
    bool done = accumulate_unshaped(walk, index, gathering_finish(&walk->gathering, index));
    runtime->rewriter.pauses--;
    temporaries_release(runtime, mark);
    return done;
}

/* Rules are written for real numbers. A complex gradient wants the conjugate of the slope that they multiply by. */
static Tensor *conjugate_rule(Runtime *runtime, const Descriptor *descriptor, const Backward *backward) {
    Backward mirrored = *backward;
    mirrored.sum = NULL;
    mirrored.gradient = UNARY(CONJ, backward->gradient);
    return mirrored.gradient ? UNARY(CONJ, descriptor->gradient(runtime, &mirrored)) : NULL;
}

static bool pull_to_input(Walk *walk, const Descriptor *descriptor, Backward *backward, const Link *link) {
    Runtime *runtime = walk->runtime;
    entry_shape(walk->tape, &walk->tape->entries.items[link->entry], &backward->shape);
    bool may_be_gathered = backward->primitive == PRIMITIVE_MATMUL || backward->primitive == PRIMITIVE_VIEW;
    if (may_be_gathered && gathering_takes(&walk->gathering, link->entry, backward))
        return !gathering_is_full(&walk->gathering, link->entry) || accumulate_gathered(walk, link->entry);
    backward->sum = walk->gradients[link->entry];
    backward->accumulated = false;
    bool conjugates = dtype_is_complex(backward->gradient->dtype) && link->needs != FLOWS;
    Tensor *gradient =
        conjugates ? conjugate_rule(runtime, descriptor, backward) : descriptor->gradient(runtime, backward);
    return backward->accumulated ? store(walk, link->entry, gradient)
                                 : accumulate(walk, link->entry, &backward->shape, gradient);
}

static bool pull_input_by_input(Walk *walk, const Descriptor *descriptor, uint32_t index) {
    const Entry *entry = &walk->tape->entries.items[index];
    const Link *links = &walk->tape->links.items[entry->first_link];
    Backward backward;
    backward.primitive = entry->primitive;
    backward.attributes = entry_attributes(walk->tape, entry);
    backward.a = links[0].saved;
    backward.b = entry->link_count > 1 ? links[1].saved : NULL;
    backward.c = entry->link_count > 2 ? links[2].saved : NULL;
    backward.out = entry->output;
    backward.gradient = walk->gradients[index];

    bool done = true;
    for (uint32_t i = 0; done && i < entry->link_count; i++) {
        if (links[i].entry == NO_ENTRY)
            continue;
        size_t mark = temporaries_mark(walk->runtime);
        backward.input = (int)i;
        done = pull_to_input(walk, descriptor, &backward, &links[i]);
        temporaries_release(walk->runtime, mark);
    }
    return done;
}

static bool pull_jointly(Walk *walk, const Descriptor *descriptor, uint32_t index) {
    const Entry *entry = &walk->tape->entries.items[index];
    const Link *links = &walk->tape->links.items[entry->first_link];
    JointBackward backward = {.primitive = entry->primitive, .attributes = entry_attributes(walk->tape, entry)};
    for (int i = 0; i < primitive_result_count(entry->primitive); i++) {
        backward.results[i] = entry[i].output;
        backward.result_gradients[i] = walk->gradients[index + (uint32_t)i];
    }
    for (uint32_t i = 0; i < entry->link_count; i++) {
        backward.inputs[i] = links[i].saved;
        backward.is_wanted[i] = links[i].entry != NO_ENTRY;
        if (backward.is_wanted[i])
            entry_shape(walk->tape, &walk->tape->entries.items[links[i].entry], &backward.shapes[i]);
    }

    size_t mark = temporaries_mark(walk->runtime);
    bool done = descriptor->joint_gradient(walk->runtime, &backward);
    for (uint32_t i = 0; done && i < entry->link_count; i++)
        if (backward.is_wanted[i] && backward.gradients[i])
            done = accumulate(walk, links[i].entry, &backward.shapes[i], backward.gradients[i]);
    temporaries_release(walk->runtime, mark);
    return done;
}

/* The gradient of any one of an entry's results, or NULL if none has one. */
static inline const Tensor *any_gradient(const Walk *walk, uint32_t index, size_t result_count) {
    for (size_t i = 0; i < result_count; i++)
        if (walk->gradients[index + i])
            return walk->gradients[index + i];
    return NULL;
}

static bool pull_call(Walk *walk, uint32_t index, size_t result_count) {
    const Tensor *gradient = any_gradient(walk, index, result_count);
    if (!gradient)
        return true;
    if (!walk->is_recording && tensor_count(gradient) >= FUSED_ELEMENTS)
        start_recording(walk);
    const Descriptor *descriptor = descriptor_of(walk->tape->entries.items[index].primitive);
    if (descriptor->fused_gradient)
        runtime_enter_graph(walk->runtime);
    walk->runtime->rewriter.pauses++;
    bool done = descriptor->joint_gradient ? pull_jointly(walk, descriptor, index)
                                           : pull_input_by_input(walk, descriptor, index);
    walk->runtime->rewriter.pauses--;
    return (!descriptor->fused_gradient || runtime_leave_graph(walk->runtime)) && done;
}

/* A rule may make a NaN and mask it again, so only the gradients that it gives are looked at. */
static bool pull_watched_call(Walk *walk, uint32_t index, size_t result_count) {
    Runtime *runtime = walk->runtime;
    const Entry *entry = &walk->tape->entries.items[index];
    const Link *links = &walk->tape->links.items[entry->first_link];
    bool had_nan = false, has_nan = false, done = true;
    __auto_type watch = runtime->nan_watch;
    runtime->nan_watch = NULL;
    for (size_t i = 0; done && i < result_count + entry->link_count; i++) {
        uint32_t other = i < result_count ? index + (uint32_t)i : links[i - result_count].entry;
        done = other == NO_ENTRY || tensor_find_nan(runtime, walk->gradients[other], &had_nan);
    }
    done = done && pull_call(walk, index, result_count);
    for (uint32_t i = 0; done && !had_nan && i < entry->link_count; i++)
        done = links[i].entry == NO_ENTRY || tensor_find_nan(runtime, walk->gradients[links[i].entry], &has_nan);
    runtime->nan_watch = watch;
    if (!has_nan)
        return done;
    error_set(&runtime->error, ERROR_FLOATING_POINT, "the gradient of %s made a NaN", primitive_name(entry->primitive));
    runtime->error.site = entry->site;
    return false;
}

static Tensor *gradient_or_zeros(Walk *walk, uint32_t index) {
    Runtime *runtime = walk->runtime;
    const Entry *entry = &walk->tape->entries.items[index];
    if (walk->gradients[index])
        return walk->gradients[index];
    Shape shape;
    entry_shape(walk->tape, entry, &shape);
    return FULL(entry->dtype, &shape, 0);
}

static bool pull_foreign(Walk *walk, uint32_t index) {
    Runtime *runtime = walk->runtime;
    const Entry *entry = &walk->tape->entries.items[index];
    const ForeignUse *use = entry_attributes(walk->tape, entry);
    const Link *links = &walk->tape->links.items[entry->first_link];
    size_t input_count = entry->link_count, output_count = use->output_count;
    if (!any_gradient(walk, index, output_count))
        return true;
    if (!stop_recording(walk))
        return false;

    Scratch scratch;
    Tensor **inputs = scratch_open(runtime, &scratch, 2 * (input_count + output_count), sizeof(Tensor *));
    if (!inputs)
        return false;
    Tensor **results = inputs + input_count, **outputs = results + input_count, **gradients = outputs + output_count;
    size_t mark = temporaries_mark(runtime);
    bool done = true;
    for (size_t i = 0; i < input_count; i++) {
        inputs[i] = links[i].saved;
        results[i] = NULL;
    }
    for (size_t i = 0; done && i < output_count; i++) {
        outputs[i] = entry[i].output;
        done = (gradients[i] = gradient_or_zeros(walk, index + (uint32_t)i)) != NULL;
    }
    done = done && use->rule.call(use->rule.payload, inputs, outputs, gradients, results);
    for (size_t i = 0; i < input_count; i++) {
        if (done && results[i] && links[i].entry != NO_ENTRY)
            done = accumulate_unshaped(walk, links[i].entry, results[i]);
        tensor_release(runtime, results[i]);
    }
    temporaries_release(runtime, mark);
    scratch_close(runtime, &scratch);
    return done;
}

static bool run_hooks(Walk *walk, uint32_t index) {
    const Hook *hooks = walk->tape->hooks.items;
    bool done = true;
    while (done && walk->hooks_left > 0 && hooks[walk->hooks_left - 1].entry == index) {
        const Foreign *rule = &hooks[--walk->hooks_left].rule;
        Tensor *gradient = walk->gradients[index], *replacement = NULL;
        if (!gradient)
            continue;
        size_t mark = temporaries_mark(walk->runtime);
        walk->gradients[index] = NULL;
        done = stop_recording(walk) && rule->call(rule->payload, &gradient, &gradient, &gradient, &replacement) &&
               (!replacement || accumulate_unshaped(walk, index, replacement));
        tensor_release(walk->runtime, replacement);
        tensor_release(walk->runtime, gradient);
        temporaries_release(walk->runtime, mark);
    }
    return done;
}

static bool plant_seeds(Walk *walk, const Pullback *pullback) {
    Runtime *runtime = walk->runtime;
    bool done = true;
    for (size_t i = 0; done && i < pullback->output_count; i++) {
        const Tensor *output = level_sight(&walk->tape->level, pullback->outputs[i]);
        if (output->level != walk->tape->level.number)
            continue;
        size_t mark = temporaries_mark(runtime);
        Tensor *seed = pullback->seeds ? pullback->seeds[i] : NULL;
        if (seed && !shape_broadcasts_to(&seed->shape, &output->shape) && tensor_count(seed) != tensor_count(output))
            return error_set(&runtime->error, ERROR_VALUE, "a gradient of shape %s does not fit an output of shape %s",
                             shape_text(&seed->shape).text, shape_text(&output->shape).text);
        if (!seed)
            seed = FULL(output->dtype, &output->shape, 1);
        else
            seed = tensor_count(seed) == tensor_count(output) ? RESHAPE(seed, &output->shape)
                                                              : BROADCAST(seed, &output->shape);
        done = accumulate(walk, output->index, &output->shape, seed);
        temporaries_release(runtime, mark);
    }
    return done;
}

static bool pull_entries(Walk *walk, uint32_t first, uint32_t end, bool last) {
    for (uint32_t index = end; index-- > first;) {
        Entry *entry = &walk->tape->entries.items[index];
        if (gathering_holds(&walk->gathering, index) && !accumulate_gathered(walk, index))
            return false;
        if (UNLIKELY(walk->hooks_left) && !run_hooks(walk, index))
            return false;
        if (entry->kind == ENTRY_FOREIGN && !pull_foreign(walk, index))
            return false;
        if (entry->kind != ENTRY_CALL)
            continue;
        size_t result_count = (size_t)primitive_result_count(entry->primitive);
        if (!(UNLIKELY(walk->runtime->nan_watch) ? pull_watched_call(walk, index, result_count)
                                                 : pull_call(walk, index, result_count)))
            return false;
        for (size_t i = 0; i < result_count; i++) {
            if (!entry[i].is_kept) {
                tensor_release(walk->runtime, walk->gradients[index + i]);
                walk->gradients[index + i] = NULL;
            }
            if (last)
                entry_forget(walk->runtime, walk->tape, &entry[i]);
        }
    }
    return true;
}

static bool pull_stretch(Walk *walk, Stretch stretch, bool last) {
    if (!walk->is_recording)
        start_recording(walk);
    bool done = stretch_recompute(walk->runtime, walk->tape, stretch, walk->gradients) &&
                pull_entries(walk, stretch.first, stretch.end, last);
    stretch_forget(walk->runtime, walk->tape, stretch);
    return done;
}

static bool walk_down(Walk *walk, bool last) {
    uint32_t end = (uint32_t)walk->tape->entries.count;
    for (size_t i = walk->tape->stretches.count; i-- > 0;) {
        Stretch stretch = walk->tape->stretches.items[i];
        if (!pull_entries(walk, stretch.end, end, last) || !pull_stretch(walk, stretch, last))
            return false;
        end = stretch.first;
    }
    return pull_entries(walk, 0, end, last);
}

static bool collect(Walk *walk, const Pullback *pullback) {
    Runtime *runtime = walk->runtime;
    size_t mark = temporaries_mark(runtime), count = 0;
    for (; count < pullback->input_count; count++) {
        const Tensor *input = level_sight(&walk->tape->level, pullback->inputs[count]);
        bool watched = input->level == walk->tape->level.number;
        Tensor *gradient = watched ? gradient_or_zeros(walk, input->index) : FULL(input->dtype, &input->shape, 0);
        if (!(pullback->gradients[count] = tensor_retain(gradient)))
            break;
    }
    temporaries_release(runtime, mark);
    if (count == pullback->input_count)
        return true;
    while (count-- > 0) {
        tensor_release(runtime, pullback->gradients[count]);
        pullback->gradients[count] = NULL;
    }
    return false;
}

bool tape_pull(Runtime *runtime, Tape *tape, size_t seed_count, const Seed seeds[], bool is_fused,
               Tensor *gradients[]) {
    Walk walk = {runtime, tape, gradients, false, tape->hooks.count, {.runtime = runtime, .tape = tape}};
    if (is_fused)
        start_recording(&walk);
    size_t mark = temporaries_mark(runtime);
    bool done = true;
    for (size_t i = 0; done && i < seed_count; i++) {
        const Entry *entry = &tape->entries.items[seeds[i].entry];
        Shape shape;
        entry_shape(tape, entry, &shape);
        done = accumulate(&walk, seeds[i].entry, &shape, seeds[i].gradient ?: FULL(entry->dtype, &shape, 1));
    }
    temporaries_release(runtime, mark);
    done = done && walk_down(&walk, true);
    gathering_free(&walk.gathering);
    return stop_recording(&walk) && done;
}

bool tape_backward(Runtime *runtime, Tape *tape, const Pullback *pullback) {
    if (tape->spent)
        return error_set(&runtime->error, ERROR_RUNTIME, "the values that this gradient needs have been freed");
    tape_end(runtime, tape);
    size_t count = tape->entries.count;
    Scratch scratch;
    Walk walk = {runtime,
                 tape,
                 scratch_open(runtime, &scratch, count, sizeof(Tensor *)),
                 false,
                 tape->hooks.count,
                 {.runtime = runtime, .tape = tape}};
    if (!walk.gradients)
        return false;
    memset(walk.gradients, 0, count * sizeof(Tensor *));
    tape->spent = pullback->last;
    bool done = plant_seeds(&walk, pullback) && walk_down(&walk, pullback->last);
    gathering_free(&walk.gathering);
    done = stop_recording(&walk) && done && collect(&walk, pullback);
    for (size_t i = 0; i < count; i++)
        tensor_release(runtime, walk.gradients[i]);
    scratch_close(runtime, &scratch);
    return done;
}

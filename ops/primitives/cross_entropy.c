/* Cross entropy from logits. Written out, it stores the log-probabilities and then a gradient for them, each as large
 * as the logits. As one primitive it stores two numbers for each row, and each direction is one pass over the logits.
 */
#include "ops/dispatch/dispatch.h"
#include "ops/primitives/shorthand.h"

enum { LOGITS, LABELS };

/* The log-sum-exp of a row is kept in two parts, since their sum would round away the smaller. Any PEAK would do, so it
 * counts as a constant, and LOG_TOTAL has the whole gradient. Labels and results keep the axis of classes. */
enum { LOSS, PEAK, LOG_TOTAL, RESULT_COUNT };

static bool infer_cross_entropy(Runtime *runtime, Call *call) {
    const Tensor *logits = call->inputs[LOGITS];
    call->dtype = dtype_promote(logits->dtype, DTYPE_FLOAT32);
    call->shape = call->inputs[LABELS]->shape;
    call->further[0] = call->further[1] = (FurtherResult){.dtype = call->dtype, .shape = call->shape};
    return dtype_is_float(logits->dtype) ||
           error_set(&runtime->error, ERROR_TYPE, "cross_entropy: %s logits are not supported",
                     dtype_name(logits->dtype));
}

static Tensor *perform_cross_entropy(Runtime *runtime, const Call *call) {
    Tensor *logits = call->inputs[LOGITS];
    AxisSet classes = 1u << (logits->shape.rank - 1);
    size_t mark = temporaries_mark(runtime);
    runtime_enter_graph(runtime);
    Tensor *picked = WIDEN(KEEP(tensor_gather(runtime, logits, -1, call->inputs[LABELS])));
    Tensor *x = picked ? WIDEN(logits) : NULL, *results[RESULT_COUNT];
    results[PEAK] = REDUCE(MAXIMUM, x, classes);
    results[LOG_TOTAL] = UNARY(LOG, REDUCE(ADD, UNARY(EXP, SUBTRACT(x, results[PEAK])), classes));
    results[LOSS] = SUBTRACT(results[LOG_TOTAL], SUBTRACT(picked, results[PEAK]));
    give_several(runtime, mark, true, RESULT_COUNT, results);
    call->further[0].tensor = results[PEAK];
    call->further[1].tensor = results[LOG_TOTAL];
    Tensor *loss = leave_graph_with(runtime, results[LOSS]);
    return loss ? loss : call_drop_further(runtime, call);
}

/* The probabilities, less one at the label. That place is written apart, from the loss: near a probability of 1, the
 * subtraction would lose every digit. */
static bool cross_entropy_gradient(Runtime *runtime, JointBackward *backward) {
    Tensor *logits = backward->inputs[LOGITS], **results = backward->results;
    Tensor *of_loss = backward->result_gradients[LOSS], *of_total = backward->result_gradients[LOG_TOTAL];
    if (!of_loss && !of_total)
        return true;
    Tensor *weight = of_loss && of_total ? ADD(of_loss, of_total) : of_loss ? of_loss : of_total;
    Tensor *probabilities = UNARY(EXP, SUBTRACT(SUBTRACT(WIDEN(logits), results[PEAK]), results[LOG_TOTAL]));
    Tensor *gradient = CAST(TIMES(probabilities, weight), logits->dtype);
    if (of_loss) {
        Tensor *log_probability = NEGATE(results[LOSS]);
        Tensor *at_label = TIMES(UNARY(EXPM1, log_probability), of_loss);
        if (of_total)
            at_label = ADD(at_label, TIMES(UNARY(EXP, log_probability), of_total));
        gradient = KEEP(tensor_scatter(runtime, gradient, -1, backward->inputs[LABELS], at_label, COMBINE_SET));
    }
    return (backward->gradients[LOGITS] = gradient) != NULL;
}

const Descriptor cross_entropy_descriptor = {
    .name = "cross_entropy",
    .infer = infer_cross_entropy,
    .joint_gradient = cross_entropy_gradient,
    .needs = {FLOWS | SAVE_A | SAVE_B | SAVE_OUT},
    .fused_gradient = true,
    .batch = batch_in_front,
    .perform = perform_cross_entropy,
};

Tensor *tensor_cross_entropy(Runtime *runtime, Tensor *logits, Tensor *labels) {
    if (!logits || !labels)
        return NULL;
    Shape rows = logits->shape;
    rows.rank--;
    if (rows.rank < 0 || !shape_equal(&rows, &labels->shape))
        return REFUSE(VALUE, "cross_entropy: labels of shape %s do not fit logits of shape %s",
                      shape_text(&labels->shape).text, shape_text(&logits->shape).text);
    size_t mark = temporaries_mark(runtime);
    Tensor *inputs[] = {logits, KEEP(tensor_insert_axis(runtime, labels, -1))}, *results[RESULT_COUNT];
    bool done = apply_several(runtime, PRIMITIVE_CROSS_ENTROPY, 2, inputs, NULL, 0, results);
    return give(runtime, mark, done ? RESHAPE(results[LOSS], &rows) : NULL);
}

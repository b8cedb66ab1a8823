/* The interpreter's loop, with the steps that are worth having in line. The rest are in rare_steps.c.
 *
 * Numbers need no releasing, so their paths pass over what a step consumes. A step that fails may leave its operands
 * where they are: unwinding releases them. */
#include "vm/interpreter/fast_paths.h"
#include "vm/interpreter/tracing.h"

#define A frame_register(frame, step->a)
#define B frame_register(frame, step->b)
#define C frame_register(frame, step->c)
#define EITHER_C ((const Value *)((step->flags & CONSTANT_C ? (char *)step : (char *)frame) + step->c))
#define CACHE ((Cache *)step_relative(step, step->c))

#define DISPATCH()                                                                                                     \
    do {                                                                                                               \
        frame->step = step;                                                                                            \
        goto *handlers[step->opcode];                                                                                  \
    } while (0)

#define NEXT()                                                                                                         \
    do {                                                                                                               \
        step++;                                                                                                        \
        DISPATCH();                                                                                                    \
    } while (0)

/* Between steps is the one place where the collector may run. */
#define POLL()                                                                                                         \
    do {                                                                                                               \
        if (UNLIKELY(!vm_has_fuel(vm)) && !collect_and_refuel(vm))                                                     \
            goto failed;                                                                                               \
    } while (0)

#define JUMP()                                                                                                         \
    do {                                                                                                               \
        if (step->a <= 0)                                                                                              \
            POLL();                                                                                                    \
        step = step_relative(step, step->a);                                                                           \
        DISPATCH();                                                                                                    \
    } while (0)

#define BRANCH(condition)                                                                                              \
    do {                                                                                                               \
        if ((condition) != ((step->flags & NEGATE) != 0))                                                              \
            JUMP();                                                                                                    \
        NEXT();                                                                                                        \
    } while (0)

/* Stores an owned value in R[a], and goes on. */
#define GIVE(owned)                                                                                                    \
    do {                                                                                                               \
        register_set(vm, A, owned);                                                                                    \
        NEXT();                                                                                                        \
    } while (0)

#define SPEND(operand)                                                                                                 \
    do {                                                                                                               \
        if (step->flags & SPENDS_##operand)                                                                            \
            register_clear(vm, operand);                                                                               \
    } while (0)

/* clang-format off */
#define ARITHMETIC(name, operation, symbol)                                                                            \
    do_##name: {                                                                                                       \
        const Value *left = B, *right = EITHER_C;                                                                      \
        int64_t integer;                                                                                               \
        double x, y;                                                                                                   \
        if (both_are(left, right, TAG_INT)) {                                                                          \
            if (LIKELY(!__builtin_##operation##_overflow(left->integer, right->integer, &integer)))                    \
                GIVE(value_int(integer));                                                                              \
        } else if (as_number(left, &x) && as_number(right, &y)) {                                                      \
            GIVE(value_float(x symbol y));                                                                             \
        }                                                                                                              \
        goto binary;                                                                                                   \
    }                                                                                                                  \
    do_##name##_INT: {                                                                                                 \
        int64_t integer;                                                                                               \
        if (LIKELY(B->tag == TAG_INT && !__builtin_##operation##_overflow(B->integer, (int64_t)step->c, &integer)))    \
            GIVE(value_int(integer));                                                                                  \
        if (B->tag == TAG_FLOAT)                                                                                       \
            GIVE(value_float(B->number symbol step->c));                                                               \
        goto binary;                                                                                                   \
    }

/* An operator on two integers, x and y, that is done in line when `condition` holds. */
#define INTEGER(name, condition, expression)                                                                           \
    do_##name: {                                                                                                       \
        int64_t x = B->integer, y = EITHER_C->integer;                                                                 \
        if (LIKELY(both_are(B, EITHER_C, TAG_INT) && (condition)))                                                     \
            GIVE(value_int(expression));                                                                               \
        goto binary;                                                                                                   \
    }

#define INTEGER_WITH_IMMEDIATE(name, condition, expression)                                                            \
    INTEGER(name, condition, expression)                                                                               \
    do_##name##_INT: {                                                                                                 \
        int64_t x = B->integer, y = step->c;                                                                           \
        if (LIKELY(B->tag == TAG_INT))                                                                                 \
            GIVE(value_int(expression));                                                                               \
        goto binary;                                                                                                   \
    }

#define COMPARISON(name, symbol)                                                                                       \
    do_JUMP_IF_##name: {                                                                                               \
        const Value *left = B, *right = EITHER_C;                                                                      \
        double x, y;                                                                                                   \
        if (both_are(left, right, TAG_INT))                                                                            \
            BRANCH(left->integer symbol right->integer);                                                               \
        if (as_number(left, &x) && as_number(right, &y))                                                               \
            BRANCH(x symbol y);                                                                                        \
        goto compare_and_branch;                                                                                       \
    }                                                                                                                  \
    do_JUMP_IF_##name##_INT:                                                                                           \
        if (LIKELY(B->tag == TAG_INT))                                                                                 \
            BRANCH(B->integer symbol step->c);                                                                         \
        if (B->tag == TAG_FLOAT)                                                                                       \
            BRANCH(B->number symbol step->c);                                                                          \
        goto compare_and_branch;

#define OPCODES_IN_LINE(X)                                                                                             \
    X(MOVE) X(LOAD) X(CLEAR) X(CHECK_BOUND) X(GET_GLOBAL) X(SET_GLOBAL) X(GET_CELL) X(SET_CELL) X(GET_FREE)            \
    X(SET_FREE) X(GET_ATTRIBUTE) X(SET_ATTRIBUTE) X(GET_ITEM) X(SET_ITEM) X(ADD) X(SUBTRACT) X(MULTIPLY) X(DIVIDE)     \
    X(FLOOR_DIVIDE) X(MODULO) X(POWER) X(MATMUL) X(SHIFT_LEFT) X(SHIFT_RIGHT) X(AND) X(OR) X(XOR) X(NEGATIVE) X(NOT)   \
    X(COMPARE) X(IS) X(JUMP) X(JUMP_IF) X(JUMP_IF_LESS) X(JUMP_IF_LESS_EQUAL) X(JUMP_IF_EQUAL) X(JUMP_IF_NOT_EQUAL)    \
    X(JUMP_IF_GREATER) X(JUMP_IF_GREATER_EQUAL) X(JUMP_IF_IS) X(JUMP_IF_IN) X(FOR_START) X(FOR_NEXT) X(MAKE_TUPLE)     \
    X(LIST_APPEND) X(UNPACK) X(CALL) X(CALL_METHOD) X(GET_METHOD) X(CALL_SPREAD) X(RETURN) X(YIELD) X(YIELD_FROM)      \
    X(MAKE_LIST) X(RESUME_RAISE) X(RAISE_HANDLED) X(BARRIER) QUICK_OPCODES(X)
/* clang-format on */

#pragma GCC diagnostic ignored "-Woverride-init"

Value frame_run(VM *vm, Frame *frame) {
    static const void *const handlers[TRAP + STEP_OPCODE_COUNT] = {[0 ... STEP_OPCODE_COUNT - 1] = &&rare,
                                                                   [TRAP... TRAP + STEP_OPCODE_COUNT - 1] = &&trap,
#define X(name) [OP_##name] = &&do_##name,
                                                                   OPCODES_IN_LINE(X)
#undef X
    };
    Step *step = frame->step;
    Value result, *args;
    size_t count;
    int truth;
    Frame *callee;
    uint64_t callee_flags;
    if (UNLIKELY(vm_failed(vm)))
        goto failed;
    DISPATCH();

    /* Variables. */

do_MOVE:
    GIVE(register_own(B, step->flags & SPENDS_B));
do_LOAD:
    GIVE(value_retain(value_load(step_relative(step, step->b))));
do_CLEAR:
    registers_clear(vm, A, (size_t)step->b);
    NEXT();
do_CHECK_BOUND:
    if (LIKELY(A->tag != TAG_EMPTY))
        NEXT();
unbound:
    vm_raise_unbound(vm, frame, step);
    goto failed;

do_GET_BUILTIN:
    if (UNLIKELY(CACHE->stamp != vm->builtins->stamp))
        goto find_global;
do_GET_GLOBAL:
    if (LIKELY(CACHE->version == frame->function->globals->stamp))
        GIVE(value_retain(value_load(CACHE->slot)));
find_global:
    if (cache_global(vm, frame->function->globals, step))
        DISPATCH();
    if (!value_is_empty(result = find_builtin(vm, frame->function->globals, CACHE->name)))
        GIVE(value_retain(result));
    vm_raise_undefined(vm, CACHE->name);
    goto failed;
do_SET_GLOBAL:
    if (UNLIKELY(CACHE->version != frame->function->globals->stamp)) {
        Dict *globals = frame->function->globals;
        DictEntry *entry = dict_find_str(globals, CACHE->name);
        if (!entry) {
            truth = dict_add_str(vm, globals, CACHE->name, value_load(A));
            goto finish_store;
        }
        CACHE->version = globals->stamp;
        CACHE->slot = &entry->value;
    }
    register_set(vm, CACHE->slot, register_own(A, step->flags & SPENDS_A));
    NEXT();

do_GET_CELL:
    result = value_load(&((Cell *)B->object)->value);
    goto give_variable;
do_GET_FREE:
    result = value_load(&frame->function->cells[step->b]->value);
give_variable:
    if (UNLIKELY(value_is_empty(result)))
        goto unbound;
    GIVE(value_retain(result));
do_SET_CELL:
    register_set(vm, &((Cell *)B->object)->value, register_own(A, step->flags & SPENDS_A));
    NEXT();
do_SET_FREE:
    register_set(vm, &frame->function->cells[step->b]->value, register_own(A, step->flags & SPENDS_A));
    NEXT();

    /* Attributes and items. */

do_GET_OWN : {
    const Value *place = own_attribute(B, CACHE);
    if (UNLIKELY(!place))
        goto do_GET_ATTRIBUTE;
    result = value_retain(value_load(place));
    SPEND(B);
    GIVE(result);
}
do_GET_SHARED:
    if (!shared_attribute_shows(B, CACHE))
        goto do_GET_ATTRIBUTE;
    result = value_retain(CACHE->value);
    goto finish;
do_GET_OF_CLASS:
    if (!value_has_class(*B, vm->type_class) || ((Type *)B->object)->version != CACHE->version)
        goto do_GET_ATTRIBUTE;
    result = value_retain(CACHE->value);
    goto finish;
do_GET_COMPUTED : {
    if (!class_matches(B, CACHE))
        goto do_GET_ATTRIBUTE;
    const GetterSpec *getter = ((Getter *)CACHE->value.object)->spec;
    vm->variant = getter->variant;
    result = getter->get(vm, value_load(B));
    if (UNLIKELY(value_is_empty(result)) && OVERRIDES(B->object->type, __getattr__) && vm_catch(vm, AttributeError))
        result = value_call_special(vm, *B, NAME(vm, __getattr__), (Value[]){value_object(CACHE->name)}, 1);
    goto finish;
}
do_GET_PROPERTY : {
    if (!class_matches(B, CACHE))
        goto do_GET_ATTRIBUTE;
    Value getter = ((Property *)CACHE->value.object)->parts[PROPERTY_GET];
    if (!value_has_class(getter, vm->function_class) || !runs_in_line((Function *)getter.object))
        goto get_attribute;
    if (!(callee = frame_push(vm, (Function *)getter.object, B, 1, NULL)))
        goto failed;
    SPEND(B);
    goto enter;
}
do_GET_ATTRIBUTE:
    if (cache_attribute(vm, value_load(B), step, false))
        DISPATCH();
get_attribute:
    result = vm_failed(vm) ? VALUE_EMPTY : value_get_attribute(vm, value_load(B), CACHE->name);
    goto finish;

do_GET_CLASS_METHOD:
    if (UNLIKELY(!shared_attribute_shows(B, CACHE)))
        goto do_GET_METHOD;
    value_store(A + 1, register_own(B, step->flags & SPENDS_B));
    value_store(A, value_object(object_retain(CACHE->value.object)));
    NEXT();
do_GET_OWN_CALLABLE : {
    const Value *place = own_attribute(B, CACHE);
    if (UNLIKELY(!place))
        goto do_GET_METHOD;
    result = value_retain(value_load(place));
    goto give_callable;
}
do_GET_METHOD:
    if (cache_attribute(vm, value_load(B), step, true))
        DISPATCH();
    if (vm_failed(vm) || value_is_empty(result = value_get_attribute(vm, value_load(B), CACHE->name)))
        goto failed;
give_callable:
    SPEND(B);
    A[1].tag = TAG_EMPTY;
    GIVE(result);

do_SET_OWN : {
    Value *place = own_attribute(B, CACHE);
    if (UNLIKELY(!place))
        goto do_SET_ATTRIBUTE;
    register_set(vm, place, value_retain(value_load(A)));
    SPEND(A);
    SPEND(B);
    NEXT();
}
do_SET_ATTRIBUTE:
    truth = cache_and_set_attribute(vm, value_load(B), step, value_load(A));
    goto finish_store;

do_GET_ITEM : {
    const Value *place = item_place(vm, B, EITHER_C, true);
    if (place) {
        result = value_retain(value_load(place));
        SPEND(B);
        GIVE(result);
    }
    if (!value_has_class(*B, vm->dict_class))
        result = value_get_item(vm, value_load(B), value_load(EITHER_C));
    else if (value_is_empty(result = value_retain(dict_get(vm, as_dict(*B), value_load(EITHER_C)))) && !vm_failed(vm))
        vm_raise_with(vm, KeyError, *EITHER_C);
    goto finish;
}
do_SET_ITEM : {
    Value *place = item_place(vm, B, EITHER_C, false);
    truth = true;
    if (place)
        register_set(vm, place, value_retain(value_load(A)));
    else if (value_has_class(*B, vm->dict_class))
        truth = dict_set(vm, as_dict(*B), value_load(EITHER_C), value_load(A));
    else
        truth = value_set_item(vm, value_load(B), value_load(EITHER_C), value_load(A));
}
finish_store:
    if (UNLIKELY(!truth))
        goto failed;
    step_spend(vm, frame, step);
    NEXT();

    /* Operators. */

    /* clang-format off */
    ARITHMETIC(ADD, add, +)
    ARITHMETIC(SUBTRACT, sub, -)
    ARITHMETIC(MULTIPLY, mul, *)
    INTEGER_WITH_IMMEDIATE(FLOOR_DIVIDE, y > 0, floor_divide(x, y))
    INTEGER_WITH_IMMEDIATE(MODULO, y > 0, floor_modulo(x, y))
    INTEGER_WITH_IMMEDIATE(AND, true, x & y)
    INTEGER(OR, true, x | y)
    INTEGER(XOR, true, x ^ y)
    INTEGER(SHIFT_LEFT, (uint64_t)y < 63 && y <= __builtin_clrsbll(x), x * (INT64_C(1) << y))
    INTEGER(SHIFT_RIGHT, (uint64_t)y < 64, x >> y)
    /* clang-format on */
do_DIVIDE : {
    double x, y;
    if (as_number(B, &x) && as_number(EITHER_C, &y) && y != 0)
        GIVE(value_float(x / y));
}
do_POWER:
do_MATMUL:
binary:
    if (step->d == BINARY_ADD && value_has_class(*B, vm->str_class) &&
        value_has_class(step_operand_c(frame, step), vm->str_class) && left_operand_dies(vm, frame, step)) {
        result = str_append(vm, as_str(*B), as_str(step_operand_c(frame, step)));
        goto finish;
    }
    result = (step->flags & IN_PLACE ? value_in_place : value_binary)(vm, step->d, value_load(B),
                                                                      step_operand_c(frame, step));
finish:
    if (UNLIKELY(value_is_empty(result)))
        goto failed;
    SPEND(B);
    SPEND(C);
    GIVE(result);

do_NEGATIVE:
    if (B->tag == TAG_FLOAT)
        GIVE(value_float(-B->number));
    if (B->tag == TAG_INT && B->integer != INT64_MIN)
        GIVE(value_int(-B->integer));
    result = value_unary(vm, UNARY_NEGATIVE, value_load(B));
    goto finish;
do_NOT:
    truth = value_truth(vm, value_load(B));
    result = truth < 0 ? VALUE_EMPTY : value_bool(!truth);
    goto finish;
do_COMPARE:
    if (both_are(B, EITHER_C, TAG_INT))
        GIVE(value_bool(order_satisfies(step->d, (B->integer > EITHER_C->integer) - (B->integer < EITHER_C->integer))));
    result = value_compare(vm, step->d, value_load(B), value_load(EITHER_C));
    goto finish;
do_IS:
    result = value_bool(value_identical(*B, *EITHER_C) != ((step->flags & NEGATE) != 0));
    goto finish;

    /* Jumps and loops. */

do_JUMP:
    JUMP();
do_JUMP_IF:
    if (LIKELY(B->tag == TAG_BOOL || B->tag == TAG_INT))
        BRANCH(B->integer != 0);
    if (B->tag == TAG_NONE)
        BRANCH(false);
    truth = value_truth(vm, value_load(B));
    goto finish_branch;
    /* clang-format off */
    COMPARISON(LESS, <)
    COMPARISON(LESS_EQUAL, <=)
    COMPARISON(EQUAL, ==)
    COMPARISON(NOT_EQUAL, !=)
    COMPARISON(GREATER, >)
    COMPARISON(GREATER_EQUAL, >=)
    /* clang-format on */
compare_and_branch:
    truth = value_compare_truth(vm, step->d, value_load(B), step_operand_c(frame, step));
    goto finish_branch;
do_JUMP_IF_IS:
    truth = value_identical(*B, *EITHER_C);
    SPEND(B);
    SPEND(C);
    BRANCH(truth);
do_JUMP_IF_IN:
    truth = value_contains(vm, value_load(EITHER_C), value_load(B));
finish_branch:
    if (UNLIKELY(truth < 0))
        goto failed;
    SPEND(B);
    SPEND(C);
    BRANCH(truth);

do_FOR_START:
    if (!start_loop(vm, B, register_own(C, step->flags & SPENDS_C)))
        goto failed;
    JUMP();
do_FOR_NEXT : {
    POLL();
    Value *loop = B;
    size_t index = (size_t)loop[1].integer;
    if (LIKELY(loop[1].tag == OVER_RANGE)) {
        if (UNLIKELY(!index))
            NEXT();
        loop[1].integer = (int64_t)(index - 1);
        result = value_int(loop[0].integer);
        loop[0].integer = (int64_t)((uint64_t)result.integer + (uint64_t)loop[2].integer);
        register_set(vm, C, result);
        step = step_relative(step, step->a);
        DISPATCH();
    }
    loop[1].integer++;
    if (loop[1].tag == OVER_LIST)
        result = index < as_list(*loop)->count ? value_retain(value_load(&as_list(*loop)->items[index])) : VALUE_EMPTY;
    else if (loop[1].tag == OVER_TUPLE)
        result =
            index < as_tuple(*loop)->count ? value_retain(value_load(&as_tuple(*loop)->items[index])) : VALUE_EMPTY;
    else if (!OVERRIDES(loop->object->type, __next__) && loop->object->type->slots.next)
        result = loop->object->type->slots.next(vm, value_load(loop));
    else
        result = value_next(vm, value_load(loop));
    if (LIKELY(!value_is_empty(result))) {
        register_set(vm, C, result);
        step = step_relative(step, step->a);
        DISPATCH();
    }
    if (UNLIKELY(vm_failed(vm)))
        goto failed;
    register_clear(vm, loop);
    NEXT();
}

    /* Containers. */

do_MAKE_TUPLE : {
    Tuple *tuple = tuple_new(vm, (size_t)step->c);
    if (UNLIKELY(!tuple))
        goto failed;
    bool holds_containers = false;
    for (int32_t i = 0; i < step->c; i++) {
        Value item = register_own(B + i, true);
        value_store(&tuple->items[i], item);
        holds_containers |= item.tag == TAG_OBJECT && item.object->type->flags & TYPE_HAS_LINK;
    }
    if (!holds_containers)
        object_untrack(&tuple->header);
    GIVE(value_object(tuple));
}
do_MAKE_LIST : {
    List *list = list_new(vm, (size_t)step->c);
    if (UNLIKELY(!list))
        goto failed;
    for (int32_t i = 0; i < step->c; i++)
        value_store(&list->items[i], register_own(B + i, true));
    list->count = (size_t)step->c;
    GIVE(value_object(list));
}
do_LIST_APPEND:
    if (UNLIKELY(!list_append_owned(vm, as_list(*A), register_own(B, step->flags & SPENDS_B))))
        goto failed;
    NEXT();
do_UNPACK : {
    bool is_sequence = value_has_class(*B, vm->tuple_class) || value_has_class(*B, vm->list_class);
    ValueSpan items = is_sequence ? sequence_items(*B) : (ValueSpan){0};
    if (!is_sequence || items.count != (size_t)step->c)
        goto rare;
    Object *sequence = register_own(B, step->flags & SPENDS_B).object;
    for (size_t i = 0; i < items.count; i++)
        value_store(A + i, value_retain(value_load(&items.items[i])));
    object_release(vm, sequence);
    NEXT();
}

    /* Calls. */

do_CALL_METHOD:
    if (B[1].tag != TAG_EMPTY) {
        args = B + 1;
        count = step->d + 1u;
        goto call;
    }
do_CALL:
    args = B + 2;
    count = step->d;
call:
    POLL();
    callee_flags = 0;
    if (LIKELY(value_has_class(*B, vm->function_class))) {
        Function *function = (Function *)B->object;
        const Code *code = function->code;
        if (UNLIKELY(code->plain_arity != count || step->c || vm->depth_left <= 0 ||
                     (size_t)(vm->stack_end - vm->stack_top) < code->frame_size))
            goto call_in_general;
        callee = (Frame *)vm->stack_top;
        Value *place = callee->registers, *end = (Value *)(vm->stack_top += code->frame_size);
        vm->depth_left--;
        callee->caller = frame;
        callee->function = function;
        callee->flags = 0;
        B->tag = TAG_EMPTY;
        for (const Value *last = args + count; args < last;)
            value_store(place++, register_own(args++, true));
        for (; place < end; place++)
            place->tag = TAG_EMPTY;
        vm->frame = frame = callee;
        step = code->steps;
        DISPATCH();
    }
call_in_general : {
    const Tuple *keywords = step->c ? as_tuple(*(Value *)step_relative(step, step->c)) : NULL;
    Type *type = value_type(vm, *B);
    Function *function = NULL;
    bool has_room_for_self = args == B + 2;
    if (type == vm->function_class) {
        function = (Function *)B->object;
    } else if (type->exact == &native_method_type && !has_room_for_self &&
               value_type(vm, *args)->spec == ((Native *)B->object)->owner->spec) {
        result = native_run(vm, (Native *)B->object, value_load(args), args + 1, count - 1 - keyword_count(keywords),
                            keywords);
        goto finish_call;
    } else if (type->exact == &native_type) {
        Native *native = (Native *)B->object;
        result = native_run(vm, native, native->self, args, count - keyword_count(keywords), keywords);
        goto finish_call;
    } else if (type == vm->type_class && as_type(*B)->exact == &super_type && !count &&
               step[1].opcode == OP_GET_METHOD && step[1].b == step->a && step[1].flags & SPENDS_B) {
        /* This step and the next are `super().name`, which needs neither of the objects that they would make. */
        Value self, method = super_find_method(vm, ((Cache *)step_relative(step + 1, step[1].c))->name, &self);
        if (!value_is_empty(method)) {
            register_clear(vm, B);
            step++;
            value_store(A + 1, value_retain(self));
            GIVE(value_retain(method));
        }
    } else if (has_room_for_self && type == vm->method_class) {
        const Method *method = (Method *)B->object;
        value_store(--args, value_retain(method->self));
        count++;
        register_set(vm, B, value_retain(method->function));
        goto call;
    } else if (has_room_for_self && (function = function_of_instance(vm, type, value_load(B)))) {
        value_store(--args, value_load(B));
        count++;
        value_store(B, value_object(object_retain(function)));
        goto call;
    } else if (has_room_for_self && type->slots.call == type_type.slots.call && !OVERRIDES(type, __call__) &&
               !OVERRIDES(as_type(*B), __new__) &&
               runs_in_line(function = special_function(vm, as_type(*B), NAME___init__))) {
        if (value_is_empty(result = instance_new(vm, as_type(*B))))
            goto failed;
        value_store(--args, value_retain(result));
        count++;
        register_set(vm, B, result);
        callee_flags = FRAME_CONSTRUCTS;
    }
    if (!runs_in_line(function)) {
        result = vm_failed(vm) ? VALUE_EMPTY
                               : value_call(vm, value_load(B), args, count - keyword_count(keywords), keywords);
        goto finish_call;
    }
    if (!(callee = frame_push(vm, function, args, count - keyword_count(keywords), keywords)))
        goto failed;
    registers_clear(vm, args, count);
    if (!callee_flags)
        register_clear(vm, B);
    callee->flags |= callee_flags;
}
enter:
    frame = callee;
    step = frame->step;
    DISPATCH();

do_CALL_SPREAD : {
    POLL();
    args = B + 1;
    count = (size_t)step->c - 1;
    if (!value_has_class(*args, vm->tuple_class) && step_run_rare(vm, frame, step) < 0)
        goto failed;
    const Tuple *spread = as_tuple(*args);
    const Dict *options = count == 2 ? as_dict(args[1]) : NULL;
    if ((callee = push_spread(vm, value_load(B), spread, options))) {
        registers_clear(vm, B, count + 1);
        goto enter;
    }
    result =
        vm_failed(vm) ? VALUE_EMPTY : value_call_with_dict(vm, value_load(B), spread->items, spread->count, options);
}
finish_call:
    if (UNLIKELY(value_is_empty(result)))
        goto failed;
    registers_clear(vm, args, count);
    register_clear(vm, B);
    GIVE(result);

do_RETURN_CONSTANT:
    result = value_retain(value_load(step_relative(step, step->c)));
    goto leave;
do_RETURN:
    result = register_own(C, true);
leave:
    callee = frame;
    frame = callee->caller;
    callee_flags = callee->flags;
    if (LIKELY(!callee_flags)) {
        vm->frame = frame;
        vm->depth_left++;
        frame_release_registers(vm, callee);
        vm->stack_top = (char *)callee;
        object_release(vm, callee->function);
        step = frame->step;
        GIVE(result);
    }
    frame_pop(vm, callee);
    if (callee_flags & FRAME_FROM_C)
        return result;
    step = frame->step;
    if (callee_flags & FRAME_CONSTRUCTS) {
        if (!check_init_result(vm, result))
            goto failed;
        result = register_own(B, true);
    }
    GIVE(result);

do_YIELD:
    return register_own(B, step->flags & SPENDS_B);
do_YIELD_FROM:
    return VALUE_NONE;

    /* Exceptions, and the rest. */

do_BARRIER:
    if (UNLIKELY(vm->barrier) && frame->function->code->site && !vm->barrier(vm))
        goto failed;
    NEXT();
rare:
    truth = step_run_rare(vm, frame, step);
    if (LIKELY(!truth))
        NEXT();
    if (truth > 0)
        JUMP();
    goto failed;

trap:
    if (!frame_trap(vm, frame))
        goto failed;
    goto *handlers[step_opcode(step)];

do_RAISE_HANDLED:
    if ((vm->exception = object_retain(vm_handled_exception(vm))))
        goto unwind;
    vm_raise(vm, RuntimeError, "No active exception to reraise");
    goto failed;
do_RESUME_RAISE:
    vm->exception = (ExceptionObject *)register_own(B, step->flags & SPENDS_B).object;
    goto unwind;
failed:
    traceback_add(vm, frame->function->code, frame->function->globals, frame_position(frame));
unwind:
    if (frame_catch(vm, frame)) {
        step = frame->step;
        DISPATCH();
    }
    callee = frame;
    frame = callee->caller;
    callee_flags = callee->flags;
    frame_pop(vm, callee);
    if (callee_flags & FRAME_FROM_C)
        return VALUE_EMPTY;
    goto failed;
}

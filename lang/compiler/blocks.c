/* Loops, `try` and `with`, and the jumps that leave them. */
#include "lang/compiler/generator.h"

typedef enum BlockKind { BLOCK_LOOP, BLOCK_TRY, BLOCK_HANDLER, BLOCK_FINALLY, BLOCK_WITH } BlockKind;

/* A statement that is being compiled, and what a jump out of it must do. */
typedef struct Block {
    BlockKind kind;
    struct Block *outer;
    uint32_t outer_region;
    Node *node;        /* A handler's variable, a `finally` body, or the `try` or `with` statement. */
    Register held;     /* The first of a loop's state, a handler's exception, or a manager's `__exit__`. */
    Register body_top; /* The first temporary that a loop's body may use. */
    Label *next, *exit;
} Block;

static void enter(Emitter *emitter, Block *block) {
    block->outer = emitter->block;
    block->outer_region = emitter->region;
    emitter->block = block;
}

static void emit_barrier(Emitter *emitter, const Node *place) {
    if (!emitter->compilation->options->is_library)
        EMIT(emitter, place, BARRIER);
}

/* Leaves the innermost block by an ordinary way. */
static void leave(Emitter *emitter, const Node *place) {
    const Block *block = emitter->block;
    if (block->kind == BLOCK_TRY || block->kind == BLOCK_WITH)
        emit_barrier(emitter, place);
    emitter->block = block->outer;
    emitter->region = block->outer_region;
    switch (block->kind) {
    case BLOCK_LOOP:
        if (block->held < block->body_top)
            EMIT(emitter, place, CLEAR, .a = block->held, .b = block->body_top - block->held);
        break;
    case BLOCK_HANDLER:
        if (block->node)
            generate_delete(emitter, block->node, true);
        EMIT(emitter, place, CLEAR, .a = block->held, .b = 1);
        break;
    case BLOCK_FINALLY: generate_block(emitter, block->node); break;
    case BLOCK_WITH: EMIT(emitter, block->node, WITH_EXIT, .b = block->held); break;
    case BLOCK_TRY: break;
    }
}

/* Leaves the blocks inside `outer`, emits `jump`, and goes back to compiling the innermost. */
static void jump_out(Emitter *emitter, const Node *place, const Block *outer, Label *label, Instruction jump) {
    Block *block = emitter->block;
    uint32_t region = emitter->region;
    size_t bound_count = emitter->bound.count;
    while (emitter->block != outer)
        leave(emitter, place);
    if (label) {
        emit_clear_from(emitter, place, outer->body_top); /* A `return` may have been on its way out. */
        emit_jump(emitter, place->range, label, jump);
    } else {
        emit(emitter, place->range, jump);
    }
    forget_bound(emitter, bound_count);
    emitter->block = block;
    emitter->region = region;
}

static void generate_optional_block(Emitter *emitter, Node *statements) {
    size_t bound_count = emitter->bound.count;
    generate_block(emitter, statements);
    forget_bound(emitter, bound_count);
}

static void return_value(Emitter *emitter, const Node *place, Node *value) {
    const Block *outer = emitter->block; /* RETURN itself releases loops, so only other blocks need leaving. */
    for (const Block *block = outer; block; block = block->outer)
        outer = block->kind == BLOCK_LOOP ? outer : block->outer;
    Register top = emitter->top;
    Either result = {constant_none(emitter), CONSTANT_C};
    if (value && outer != emitter->block && !node_is_constant(value))
        result = (Either){generate_pushed(emitter, value), 0};
    else if (value)
        result = generate_either(emitter, value);
    jump_out(emitter, place, outer, NULL, (Instruction){OP_RETURN, result.flags, .c = result.index});
    emitter->top = top;
}

void generate_return(Emitter *emitter, Node *node) {
    Node *value = node->operand;
    if (emitter->scope->kind != SCOPE_FUNCTION && emitter->compilation->options->mode != COMPILE_EXPRESSION)
        refuse(emitter, node, "'return' outside function");
    for (; value && value->kind == NODE_CONDITIONAL && !emitter->block; value = value->branch.otherwise) {
        Label otherwise = {0};
        generate_branch(emitter, value->branch.test, false, &otherwise);
        size_t bound_count = emitter->bound.count;
        return_value(emitter, node, value->branch.body);
        forget_bound(emitter, bound_count);
        place_label(emitter, &otherwise);
    }
    return_value(emitter, node, value);
}

Label *plain_jump_target(const Emitter *emitter, const Node *statement) {
    const Block *loop = emitter->block;
    if (!statement || !loop || loop->kind != BLOCK_LOOP || loop->body_top != emitter->top)
        return NULL;
    return statement->kind == NODE_BREAK ? loop->exit : statement->kind == NODE_CONTINUE ? loop->next : NULL;
}

void generate_loop_exit(Emitter *emitter, Node *node) {
    const Block *loop = emitter->block;
    while (loop && loop->kind != BLOCK_LOOP)
        loop = loop->outer;
    if (loop)
        jump_out(emitter, node, loop, node->kind == NODE_BREAK ? loop->exit : loop->next,
                 (Instruction){.opcode = OP_JUMP});
    else
        refuse(emitter, node, node->kind == NODE_BREAK ? "'break' outside loop" : "'continue' not properly in loop");
}

/* The first instruction of a loop's body is reached only from its test, which comes after it. */
static void jump_over_body(Emitter *emitter, const Node *place, Label *test, Label *body, Instruction jump) {
    bool is_reachable = emitter->is_reachable;
    emit_jump(emitter, place->range, test, jump);
    emitter->is_reachable = is_reachable;
    place_label(emitter, body);
}

Iteration begin_iteration(Emitter *emitter, const Node *place, Node *target, Register iterable) {
    if (is_temporary(emitter, iterable))
        emitter->top = iterable;
    Iteration iteration = {.state = take_registers(emitter, LOOP_REGISTERS), .bound_count = emitter->bound.count};
    jump_over_body(emitter, place, &iteration.next, &iteration.body,
                   (Instruction){OP_FOR_START, .b = iteration.state, .c = iterable});
    iteration.item = register_for(emitter, target);
    generate_store(emitter, target, iteration.item, false);
    emitter->top = iteration.state + LOOP_REGISTERS;
    return iteration;
}

void end_iteration(Emitter *emitter, const Node *place, Iteration *iteration) {
    place_label(emitter, &iteration->next);
    EMIT_JUMP(emitter, place, FOR_NEXT, &iteration->body, .b = iteration->state, .c = iteration->item);
    forget_bound(emitter, iteration->bound_count);
    emitter->top = iteration->state;
}

static void generate_loop_body(Emitter *emitter, Node *body, Register held, Label *next, Label *exit) {
    Block loop = {BLOCK_LOOP, .held = held, .body_top = emitter->top, .next = next, .exit = exit};
    enter(emitter, &loop);
    generate_optional_block(emitter, body);
    emitter->block = loop.outer;
}

void generate_for(Emitter *emitter, Node *node) {
    Label broken = {0}, end = {0};
    Register iterable = generate_operand(emitter, as_sequence(node->loop.iterable));
    Iteration iteration = begin_iteration(emitter, node, node->loop.target, iterable);
    generate_loop_body(emitter, node->loop.body, iteration.state, &iteration.next, &broken);
    end_iteration(emitter, node, &iteration);
    generate_optional_block(emitter, node->loop.otherwise);
    if (!broken.index)
        return;
    if (node->loop.otherwise)
        EMIT_JUMP(emitter, node, JUMP, &end);
    place_label(emitter, &broken);
    EMIT(emitter, node, CLEAR, .a = iteration.state, .b = LOOP_REGISTERS);
    place_label(emitter, &end);
}

void generate_while(Emitter *emitter, Node *node) {
    Label body = {0}, test = {0}, end = {0};
    jump_over_body(emitter, node, &test, &body, (Instruction){.opcode = OP_JUMP});
    generate_loop_body(emitter, node->branch.body, emitter->top, &test, &end);
    place_label(emitter, &test);
    generate_branch(emitter, node->branch.test, true, &body);
    generate_optional_block(emitter, node->branch.otherwise);
    place_label(emitter, &end);
}

/* A run of code whose exceptions are caught, and the state to go back to for the code that catches them. */
typedef struct Protection {
    Block block;
    uint32_t region;
    Register exception;
    size_t bound_count;
    bool is_reachable;
} Protection;

static void protect(Emitter *emitter, Protection *protection, Block block) {
    *protection = (Protection){block, .exception = take_register(emitter), .bound_count = emitter->bound.count,
                               .is_reachable = emitter->is_reachable};
    enter(emitter, &protection->block);
    protection->region = open_region(emitter, protection->exception);
}

/* Sends the ordinary path on to `end`, and starts the path of an exception. */
static void begin_catching(Emitter *emitter, const Node *place, const Protection *protection, Label *end) {
    EMIT_JUMP(emitter, place, JUMP, end);
    forget_bound(emitter, protection->bound_count);
    catch_region(emitter, protection->region, protection->is_reachable);
}

static void resume_raising(Emitter *emitter, const Node *place, const Protection *protection) {
    emitter->region = protection->block.outer_region;
    EMIT(emitter, place, RESUME_RAISE, .b = protection->exception);
    forget_bound(emitter, protection->bound_count);
    emitter->top = protection->exception;
}

/* The variable of `except ... as` is unbound on every way out, so that it holds no traceback alive. */
static void generate_handler_body(Emitter *emitter, Node *handler, const Protection *attempt, Label *end) {
    Node *variable = handler->handler.target;
    Block block = {BLOCK_HANDLER, emitter->block, attempt->block.outer_region, variable, .held = attempt->exception};
    Protection cleanup;
    if (variable) {
        generate_store(emitter, variable, attempt->exception, true);
        protect(emitter, &cleanup, block);
    }
    emitter->block = &block;
    generate_optional_block(emitter, handler->handler.body);
    leave(emitter, handler);
    if (variable) {
        begin_catching(emitter, handler, &cleanup, end);
        generate_delete(emitter, variable, true);
        resume_raising(emitter, handler, &cleanup);
    } else {
        EMIT_JUMP(emitter, handler, JUMP, end);
    }
}

static void generate_try_except(Emitter *emitter, Node *node) {
    Protection attempt;
    Label end = {0};
    emit_barrier(emitter, node);
    protect(emitter, &attempt, (Block){.kind = BLOCK_TRY});
    generate_block(emitter, node->attempt.body);
    leave(emitter, node);
    generate_block(emitter, node->attempt.otherwise);
    begin_catching(emitter, node, &attempt, &end);
    uint32_t handling = emitter->region;
    for (EACH_NODE(handler, node->attempt.handlers)) {
        Label next = {0};
        if (handler->handler.type) {
            Register type = generate_operand(emitter, handler->handler.type);
            EMIT_JUMP(emitter, handler, JUMP_IF_MATCH, &next, .b = attempt.exception, .c = type, .flags = NEGATE);
            emitter->top = attempt.exception + 1;
        }
        generate_handler_body(emitter, handler, &attempt, &end);
        emitter->region = handling;
        place_label(emitter, &next);
    }
    resume_raising(emitter, node, &attempt);
    place_label(emitter, &end);
}

void generate_try(Emitter *emitter, Node *node) {
    if (!node->attempt.finally) {
        generate_try_except(emitter, node);
        return;
    }
    Protection attempt;
    Label end = {0};
    protect(emitter, &attempt, (Block){BLOCK_FINALLY, .node = node->attempt.finally});
    if (node->attempt.handlers)
        generate_try_except(emitter, node);
    else
        generate_block(emitter, node->attempt.body);
    leave(emitter, node);
    begin_catching(emitter, node, &attempt, &end);
    Block handler = {BLOCK_HANDLER, emitter->block, attempt.block.outer_region, .held = attempt.exception};
    emitter->block = &handler;
    generate_block(emitter, node->attempt.finally);
    emitter->block = handler.outer;
    resume_raising(emitter, node, &attempt);
    place_label(emitter, &end);
}

void generate_with(Emitter *emitter, Node *item, Node *statement) {
    if (!tree_descend(emitter->tree, item))
        return;
    Protection body;
    Label suppressed = {0}, end = {0};
    Register exit = take_register(emitter), value = generate_pushed(emitter, item->left);
    emit_barrier(emitter, statement);
    EMIT(emitter, statement, WITH_ENTER, .a = value, .b = exit, .c = value);
    emitter->top = value;
    protect(emitter, &body, (Block){BLOCK_WITH, .node = statement, .held = exit});
    if (item->right)
        generate_store(emitter, item->right, value, false);
    else
        emit_clear_from(emitter, statement, value);
    if (item->next)
        generate_with(emitter, item->next, statement);
    else
        generate_block(emitter, statement->right);
    leave(emitter, statement);
    begin_catching(emitter, statement, &body, &end);
    EMIT_JUMP(emitter, statement, JUMP_IF_SUPPRESSED, &suppressed, .b = exit, .c = body.exception);
    resume_raising(emitter, statement, &body);
    place_label(emitter, &suppressed);
    EMIT(emitter, statement, CLEAR, .a = body.exception, .b = 1);
    place_label(emitter, &end);
    emitter->top = exit;
    tree_ascend(emitter->tree);
}

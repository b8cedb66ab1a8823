#include "lang/compiler/generator.h"

#include <string.h>

static void generate_discarded(Emitter *emitter, Node *expression) {
    if (!node_is_constant(expression))
        EMIT(emitter, expression, CLEAR, .a = generate_pushed(emitter, expression), .b = 1);
}

static void generate_expression_statement(Emitter *emitter, Node *node) {
    if (emitter->scope->kind == SCOPE_TOP && emitter->compilation->options->mode == COMPILE_INTERACTIVE)
        EMIT(emitter, node, DISPLAY, .b = generate_operand(emitter, node->operand));
    else
        generate_discarded(emitter, node->operand);
}

static void generate_annotated(Emitter *emitter, Node *node) {
    Node *target = node->assignment.target, *annotation = node->assignment.annotation;
    if (node->assignment.value)
        generate_assignment(emitter, target, node->assignment.value);
    else if (target->kind != NODE_NAME)
        generate_discarded(emitter, target->left);
    if (!annotation || emitter->scope->kind == SCOPE_FUNCTION)
        return;
    if (target->kind == NODE_NAME && !target->parenthesized)
        EMIT(emitter, node, ANNOTATE, .a = generate_operand(emitter, annotation),
             .c = constant_text(emitter, target->symbol->name));
    else
        generate_discarded(emitter, annotation);
}

static void generate_raise(Emitter *emitter, Node *node) {
    if (!node->left) {
        EMIT(emitter, node, RAISE_HANDLED);
        return;
    }
    Register exception = generate_operand(emitter, node->left);
    if (node->right)
        EMIT(emitter, node, RAISE_FROM, .b = exception, .c = generate_operand(emitter, node->right));
    else
        EMIT(emitter, node, RAISE, .b = exception);
}

static void generate_import(Emitter *emitter, Node *node) {
    Register module = take_register(emitter);
    for (EACH_NODE(item, node->items)) {
        size_t head = strcspn(item->text->key, ".");
        EMIT(emitter, node, IMPORT, .a = module, .c = constant_text(emitter, item->text));
        if (!item->detail && head < item->text->length) { /* `import a.b` binds `a`. */
            emit_clear_from(emitter, node, module);
            EMIT(emitter, node, IMPORT, .a = module,
                 .c = constant_text(emitter, tree_text(emitter->tree, item->text->key, head)));
        }
        generate_store(emitter, item->operand, module, false);
    }
}

static void generate_import_from(Emitter *emitter, Node *node) {
    if (!node->detail && !node->text->length)
        refuse(emitter, node, "invalid syntax");
    Register module = take_register(emitter), member = take_register(emitter);
    EMIT(emitter, node, IMPORT, .a = module, .b = node->detail, .c = constant_text(emitter, node->text));
    if (!node->items)
        EMIT(emitter, node, IMPORT_STAR, .b = module);
    for (EACH_NODE(item, node->items)) {
        EMIT(emitter, node, IMPORT_FROM, .a = member, .b = module, .c = constant_text(emitter, item->text),
             .flags = item->next ? KEEP_B : 0);
        generate_store(emitter, item->operand, member, false);
    }
}

/* The locals that every path to the end of an `if` has bound, of the paths seen so far. */
typedef struct Consensus {
    Symbol **variables;  /* NULL until a path has reached the end. */
    size_t count, first; /* Those before `first` in the emitter's list were bound before the paths parted. */
} Consensus;

static void add_path(Emitter *emitter, Consensus *consensus) {
    if (!emitter->is_reachable)
        return;
    size_t kept = 0;
    if (consensus->variables) {
        for (size_t i = 0; i < consensus->count; i++)
            if (consensus->variables[i]->is_bound)
                consensus->variables[kept++] = consensus->variables[i];
    } else {
        size_t count = emitter->bound.count - consensus->first;
        consensus->variables = tree_allocate(emitter->tree, count + 1, sizeof(Symbol *));
        for (; consensus->variables && kept < count; kept++)
            consensus->variables[kept] = emitter->bound.items[consensus->first + kept];
    }
    consensus->count = kept;
}

static void generate_if(Emitter *emitter, Node *node) {
    Label end = {0};
    Consensus consensus = {.first = emitter->bound.count};
    for (EACH_NODE(branch, node->left)) {
        Node *body = branch->branch.body;
        Label otherwise = {0}, *target = plain_jump_target(emitter, body);
        bool only_jumps = target && !body->next;
        generate_branch(emitter, branch->branch.test, only_jumps, only_jumps ? target : &otherwise);
        size_t bound_count = emitter->bound.count;
        if (only_jumps)
            continue;
        generate_block(emitter, body);
        add_path(emitter, &consensus);
        forget_bound(emitter, bound_count);
        if (branch->next || node->right)
            EMIT_JUMP(emitter, branch, JUMP, &end);
        place_label(emitter, &otherwise);
    }
    generate_block(emitter, node->right);
    add_path(emitter, &consensus);
    forget_bound(emitter, consensus.first);
    for (size_t i = 0; i < consensus.count; i++)
        note_bound(emitter, consensus.variables[i]);
    place_label(emitter, &end);
}

static void generate_statement(Emitter *emitter, Node *node) {
    switch (node->kind) {
    case NODE_EXPRESSION: generate_expression_statement(emitter, node); break;
    case NODE_ASSIGN: generate_assignment(emitter, node->assignment.target, node->assignment.value); break;
    case NODE_AUGMENTED: generate_augmented(emitter, node); break;
    case NODE_ANNOTATED: generate_annotated(emitter, node); break;
    case NODE_DELETE: generate_delete(emitter, node->operand, false); break;
    case NODE_BREAK:
    case NODE_CONTINUE: generate_loop_exit(emitter, node); break;
    case NODE_RETURN: generate_return(emitter, node); break;
    case NODE_RAISE: generate_raise(emitter, node); break;
    case NODE_ASSERT: generate_assert(emitter, node); break;
    case NODE_IMPORT: generate_import(emitter, node); break;
    case NODE_IMPORT_FROM: generate_import_from(emitter, node); break;
    case NODE_IF: generate_if(emitter, node); break;
    case NODE_MATCH: generate_match(emitter, node); break;
    case NODE_WHILE: generate_while(emitter, node); break;
    case NODE_FOR: generate_for(emitter, node); break;
    case NODE_TRY: generate_try(emitter, node); break;
    case NODE_WITH: generate_with(emitter, node->left, node); break;
    case NODE_FUNCTION:
    case NODE_CLASS: generate_definition(emitter, node); break;
    default: break; /* `pass`, `global` and `nonlocal` */
    }
}

void generate_block(Emitter *emitter, Node *statements) {
    Register top = emitter->top;
    for (Node *node = statements; node && tree_descend(emitter->tree, node); node = node->next) {
        generate_statement(emitter, node);
        emitter->top = top;
        tree_ascend(emitter->tree);
    }
}

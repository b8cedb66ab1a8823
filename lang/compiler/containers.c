/* Displays, comprehensions, and calls, whose arguments are gathered in the same ways. */
#include "lang/compiler/generator.h"

/* Longer runs are added item by item, so that a frame stays small however large a literal is. */
enum { RUN_LIMIT = 32, ARGUMENT_LIMIT = 255 };

static bool is_unpacked(const Node *item) {
    return item->kind == NODE_STARRED || item->kind == NODE_DOUBLE_STARRED;
}

static bool is_keyword(const Node *argument) {
    return argument->kind == NODE_KEYWORD || argument->kind == NODE_DOUBLE_STARRED;
}

/* Adds an item to the container that the opcode `make` made. */
static void generate_addition(Emitter *emitter, const Node *place, Opcode make, Register container, Node *item) {
    Register top = emitter->top;
    if (item->kind == NODE_PAIR) {
        Register key = generate_operand(emitter, item->left), value = generate_operand(emitter, item->right);
        EMIT(emitter, place, DICT_SET, .a = container, .b = key, .c = value);
    } else {
        Opcode add = make == OP_MAKE_SET ? OP_SET_ADD : OP_LIST_APPEND;
        Opcode add_all = make == OP_MAKE_SET ? OP_SET_UPDATE : make == OP_MAKE_DICT ? OP_DICT_UPDATE : OP_LIST_EXTEND;
        Register value = generate_operand(emitter, is_unpacked(item) ? item->operand : item);
        emit(emitter, place->range, (Instruction){is_unpacked(item) ? add_all : add, .a = container, .b = value});
    }
    emitter->top = top;
}

static bool is_long_and_constant(const Node *items) {
    size_t count = 0;
    for (; items && node_is_constant(items); items = items->next)
        count++;
    return !items && count > 4;
}

/* Pushes the leading items that can be built from a run of registers, and gives the rest. */
static Node *generate_run(Emitter *emitter, Node *item) {
    for (int count = 0; item && !is_unpacked(item) && !is_keyword(item) && count < RUN_LIMIT;
         item = item->next, count++) {
        if (item->kind == NODE_PAIR)
            generate_pushed(emitter, item->left);
        generate_pushed(emitter, item->kind == NODE_PAIR ? item->right : item);
    }
    return item;
}

/* Makes a container in the next temporary from the run that starts at `first`, and adds `rest` but for keywords. */
static void finish_container(Emitter *emitter, const Node *place, Opcode make, Register first, Node *rest) {
    emit(emitter, place->range, (Instruction){make, .a = first, .b = first, .c = emitter->top - first});
    emitter->top = first;
    take_register(emitter);
    for (EACH_NODE(item, rest))
        if (make == OP_MAKE_DICT || !is_keyword(item))
            generate_addition(emitter, place, make, first, item);
}

void generate_display(Emitter *emitter, Node *node, Register to) {
    Opcode make = OP_MAKE_TUPLE + node->kind - NODE_TUPLE;
    Register first = emitter->top;
    if (node->kind == NODE_LIST && is_long_and_constant(node->items)) {
        finish_container(emitter, node, make, first, NULL);
        Register items = take_register(emitter);
        EMIT(emitter, node, LOAD, .a = items, .b = constant_tuple(emitter, node->items));
        EMIT(emitter, node, LIST_EXTEND, .a = first, .b = items);
        emit_move(emitter, node, to, first);
        return;
    }
    Node *rest = generate_run(emitter, node->items);
    if (!rest) {
        emit(emitter, node->range, (Instruction){make, .a = to, .b = first, .c = emitter->top - first});
    } else if (node->kind == NODE_TUPLE) {
        finish_container(emitter, node, OP_MAKE_LIST, first, rest);
        EMIT(emitter, node, LIST_TO_TUPLE, .a = to, .b = first);
    } else {
        finish_container(emitter, node, make, first, rest);
        emit_move(emitter, node, to, first);
    }
}

static Opcode comprehension_maker(const Node *node) {
    return OP_MAKE_LIST + node->kind - NODE_LIST_COMPREHENSION;
}

/* The loop of `clause` over `iterable`, with all the clauses after it and the element inside. */
static void generate_loops(Emitter *emitter, Node *node, Node *clause, Register iterable, Register container) {
    if (!tree_descend(emitter->tree, clause))
        return;
    Iteration iteration = begin_iteration(emitter, node, clause->left, iterable);
    for (clause = clause->next; clause && clause->kind == NODE_IF_CLAUSE; clause = clause->next)
        generate_branch(emitter, clause->operand, false, &iteration.next);
    if (clause) {
        generate_loops(emitter, node, clause, generate_operand(emitter, as_sequence(clause->right)), container);
    } else if (node->kind == NODE_GENERATOR) {
        Register sent = emitter->top, value = generate_operand(emitter, node->comprehension.element);
        emitter->top = sent;
        EMIT(emitter, node, YIELD, .a = take_register(emitter), .b = value);
        emit_clear_from(emitter, node, sent);
    } else {
        generate_addition(emitter, node, comprehension_maker(node), container, node->comprehension.element);
    }
    end_iteration(emitter, node, &iteration);
    tree_ascend(emitter->tree);
}

void generate_yielding_loops(Emitter *emitter, Node *node) {
    generate_loops(emitter, node, node->comprehension.clauses, 0, NO_OPERAND);
}

static void clear_variables(Emitter *emitter, const Node *node, unsigned required_flags) {
    for (const Symbol *symbol = node->scope->symbols; symbol; symbol = symbol->next)
        if (symbol->variable == symbol && symbol->flags & required_flags)
            EMIT(emitter, node, CLEAR, .a = symbol->place, .b = 1);
}

void generate_comprehension(Emitter *emitter, Node *node, Register to) {
    Register container = emitter->top;
    Node *first = node->comprehension.clauses;
    finish_container(emitter, node, comprehension_maker(node), container, NULL);
    Register iterable = generate_operand(emitter, as_sequence(first->right));
    clear_variables(emitter, node, SYMBOL_CAPTURED); /* An exception may have left a cell from an earlier run. */
    generate_cells(emitter, node->scope, node);
    generate_loops(emitter, node, first, iterable, container);
    clear_variables(emitter, node, SYMBOL_ASSIGNED);
    emit_move(emitter, node, to, container);
}

static bool needs_spreading(const Node *arguments) {
    for (size_t count = 0; arguments; arguments = arguments->next)
        if (is_unpacked(arguments) || ++count > ARGUMENT_LIMIT)
            return true;
    return false;
}

static Node *next_keyword(Node *argument) {
    while (argument && !is_keyword(argument))
        argument = argument->next;
    return argument;
}

/* Makes a dict in the next temporary of the keywords up to the next `**`, and gives the rest. */
static Node *generate_named(Emitter *emitter, const Node *call, Node *keyword) {
    Register first = emitter->top;
    for (int count = 0; keyword && keyword->kind == NODE_KEYWORD && count < RUN_LIMIT; count++) {
        EMIT(emitter, keyword, LOAD, .a = take_register(emitter), .b = constant_text(emitter, keyword->text));
        generate_pushed(emitter, keyword->operand);
        keyword = next_keyword(keyword->next);
    }
    finish_container(emitter, call, OP_MAKE_DICT, first, NULL);
    return keyword;
}

static void generate_spread_call(Emitter *emitter, const Node *node, Node *arguments, Register to) {
    Register callee = emitter->top - 1, positional = callee + 1, named = callee + 2;
    Node *keyword = next_keyword(arguments), *other = arguments->next;
    while (other && is_keyword(other))
        other = other->next;
    if (arguments->kind == NODE_STARRED && !other)
        generate_pushed(emitter, arguments->operand);
    else
        finish_container(emitter, node, OP_MAKE_LIST, positional, generate_run(emitter, arguments));
    uint32_t count = keyword ? 3 : 2;
    if (keyword)
        keyword = generate_named(emitter, node, keyword);
    for (; keyword; emitter->top = named + 1) {
        Register more = emitter->top;
        if (keyword->kind == NODE_KEYWORD) {
            keyword = generate_named(emitter, node, keyword);
        } else {
            more = generate_operand(emitter, keyword->operand);
            keyword = next_keyword(keyword->next);
        }
        EMIT(emitter, node, MERGE_KEYWORDS, .a = named, .b = more, .c = callee);
    }
    EMIT(emitter, node, CALL_SPREAD, .a = to, .b = callee, .c = count);
}

/* The callee and the register after it are the top two. */
static void finish_call(Emitter *emitter, Extent range, Opcode opcode, Node *arguments, Register to) {
    Register first = emitter->top;
    for (EACH_NODE(argument, arguments))
        generate_pushed(emitter, argument->kind == NODE_KEYWORD ? argument->operand : argument);
    const Node *keywords = next_keyword(arguments);
    uint32_t names = keywords ? constant_tuple(emitter, keywords) : NO_OPERAND;
    emit(emitter, range, (Instruction){opcode, .a = to, .b = first - 2, .c = names, .d = emitter->top - first});
}

void generate_call_of_top(Emitter *emitter, const Node *node, Node *arguments, Register to) {
    if (needs_spreading(arguments)) {
        generate_spread_call(emitter, node, arguments, to);
    } else {
        take_register(emitter);
        finish_call(emitter, node->range, OP_CALL, arguments, to);
    }
}

void generate_call(Emitter *emitter, Node *node, Register to) {
    Node *callee = node->call.callee, *arguments = node->call.arguments;
    if (callee->kind != NODE_ATTRIBUTE || needs_spreading(arguments)) {
        generate_pushed(emitter, callee);
        generate_call_of_top(emitter, node, arguments, to);
        return;
    }
    Register method = emitter->top, object = generate_operand(emitter, callee->operand);
    emitter->top = method;
    take_registers(emitter, 2);
    emit(emitter, range_from_attribute(emitter, callee, callee),
         (Instruction){OP_GET_METHOD, .a = method, .b = object, .c = constant_text(emitter, callee->text)});
    finish_call(emitter, range_from_attribute(emitter, callee, node), OP_CALL_METHOD, arguments, to);
}

/* Functions, classes and the top level: each scope that has a frame becomes a Prototype. */
#include "lang/compiler/generator.h"

#include <string.h>

#define SPAN(literal) ((ByteSpan){literal, sizeof(literal) - 1})

static void add_local(Emitter *emitter, Symbol *variable) {
    variable->place = emitter_append(emitter, local_names, span_of_text(variable->name));
}

static void add_parameter(Emitter *emitter, const Node *parameter) {
    Symbol *variable = parameter->assignment.target->symbol;
    add_local(emitter, variable);
    note_bound(emitter, variable);
}

static void lay_out_parameters(Emitter *emitter, Node *parameters) {
    CodeHeader *header = &emitter->header;
    uint32_t *count = &header->positional_count;
    for (EACH_NODE(parameter, parameters)) {
        if (parameter->detail == PARAMETER_PLAIN) {
            add_parameter(emitter, parameter);
            ++*count;
        } else if (parameter->detail == PARAMETER_SLASH) {
            header->positional_only_count = *count;
        } else {
            count = &header->keyword_only_count;
        }
    }
    for (EACH_NODE(parameter, parameters))
        if (parameter->detail != PARAMETER_PLAIN && parameter->assignment.target) {
            add_parameter(emitter, parameter);
            header->flags |= parameter->detail == PARAMETER_STAR ? CODE_VARARGS : CODE_VARKEYWORDS;
        }
}

static bool is_generator_expression(const Scope *scope) {
    return scope->node && scope->node->kind == NODE_GENERATOR;
}

static bool has_class_cell(const Scope *scope) {
    return scope->kind == SCOPE_CLASS && scope->class_cell->flags & SYMBOL_CAPTURED;
}

static void lay_out_frame(Emitter *emitter) {
    Scope *frame = emitter->scope;
    CodeHeader *header = &emitter->header;
    header->flags = frame->has_namespace ? CODE_NAMESPACE : frame->kind == SCOPE_TOP ? CODE_MODULE : 0;
    if (scope_is_async(frame))
        header->flags |= frame->is_generator ? CODE_ASYNC_GENERATOR : CODE_COROUTINE;
    else if (frame->is_generator)
        header->flags |= CODE_GENERATOR;
    if (frame->has_namespace || is_generator_expression(frame)) {
        emitter_append(emitter, local_names, SPAN(".0"));
        header->positional_count = 1;
    } else if (frame->node) {
        lay_out_parameters(emitter, frame->node->definition.parameters);
    }
    for (const Scope *scope = frame; scope; scope = scope->next_in_frame)
        for (Symbol *symbol = scope->symbols; symbol; symbol = symbol->next)
            if (symbol->variable == symbol && !(symbol->flags & SYMBOL_PARAMETER))
                add_local(emitter, symbol);
    if (has_class_cell(frame))
        add_local(emitter, frame->class_cell);
    else if (frame->kind == SCOPE_FUNCTION && frame->class_cell && frame->class_cell->variable &&
             frame->class_cell->variable != frame->class_cell)
        capture_index(emitter, frame->class_cell->variable);
    take_registers(emitter, emitter->local_names.count);
}

static ByteSpan qualified_name(const Scope *scope, Emitter *parent) {
    const Node *target = parent && !is_generator_expression(scope) ? scope->node->definition.target : NULL;
    if (!parent || parent->scope->kind == SCOPE_TOP || (target && target->symbol->flags & SYMBOL_GLOBAL))
        return span_of_text(scope->name);
    ByteSpan prefix = parent->header.qualified_name;
    const char *joint =
        parent->scope->kind == SCOPE_FUNCTION && !is_generator_expression(parent->scope) ? ".<locals>." : ".";
    size_t length = prefix.length + strlen(joint) + scope->name->length;
    char *name = tree_allocate(parent->tree, length + 1, 1);
    if (!name)
        return prefix;
    stpcpy(stpcpy(mempcpy(name, prefix.bytes, prefix.length), joint), scope->name->key);
    return (ByteSpan){name, length};
}

static void generate_refusal_of_async(Emitter *emitter) {
    const Node *name = emitter->scope->node->definition.target;
    Register error = take_registers(emitter, 3);
    EMIT(emitter, name, GET_GLOBAL, .a = error, .c = constant_string(emitter, "NotImplementedError"));
    EMIT(emitter, name, LOAD, .a = error + 2, .b = constant_string(emitter, "tensorc cannot call an async function"));
    EMIT(emitter, name, CALL, .a = error, .b = error, .c = NO_OPERAND, .d = 1);
    EMIT(emitter, name, RAISE, .b = error);
}

static void generate_body(Emitter *emitter, Node *body) {
    bool shows_value = emitter->scope->kind == SCOPE_TOP && emitter->compilation->options->mode == COMPILE_INTERACTIVE;
    bool keeps_doc = !shows_value && !emitter->compilation->options->omits_docstrings;
    if (body && body->kind == NODE_EXPRESSION && body->operand->kind == NODE_STRING && keeps_doc) {
        emitter->header.flags |= CODE_HAS_DOC;
        emitter->header.doc = span_of_text(body->operand->text);
    }
    if (scope_is_async(emitter->scope))
        generate_refusal_of_async(emitter);
    else
        generate_block(emitter, body);
}

static const Prototype *generate_code(Compilation *compilation, Scope *scope, Emitter *parent) {
    Tree *tree = compilation->tree;
    Emitter emitter = {.compilation = compilation, .tree = tree, .scope = scope, .is_reachable = true};
    const Node *place = scope->node ?: &(Node){0};
    const Node *first = place->kind == NODE_FUNCTION ? place->definition.decorators ?: place : place;
    emitter.header.name = span_of_text(scope->name);
    emitter.header.qualified_name = qualified_name(scope, parent);
    emitter.header.line = source_line(&tree->source, first->range.start);
    lay_out_frame(&emitter);
    generate_cells(&emitter, scope, place);
    if (has_class_cell(scope))
        EMIT(&emitter, place, MAKE_CELL, .a = scope->class_cell->place);

    if (is_generator_expression(scope))
        generate_yielding_loops(&emitter, scope->node);
    else
        generate_body(&emitter, scope->node ? scope->node->definition.body : tree->root);

    uint32_t end = scope->node ? place->range.end : tree->position;
    Instruction last = {OP_RETURN, CONSTANT_C, .c = constant_none(&emitter)};
    if (has_class_cell(scope))
        last = (Instruction){OP_RETURN, .c = scope->class_cell->place};
    emit(&emitter, (Extent){end, end}, last);
    return emitter_finish(&emitter, parent);
}

const Prototype *generate_top_level(Compilation *compilation, Scope *top) {
    return generate_code(compilation, top, NULL);
}

static void push_entry(Emitter *emitter, uint32_t key, Node *value) {
    EMIT(emitter, value, LOAD, .a = take_register(emitter), .b = key);
    generate_pushed(emitter, value);
}

/* Pushes the items of one part of a function. */
static void generate_part(Emitter *emitter, const Node *node, FunctionPart part) {
    FunctionPart defaults = FUNCTION_DEFAULTS;
    for (EACH_NODE(parameter, node->definition.parameters)) {
        defaults = parameter->detail == PARAMETER_STAR ? FUNCTION_KEYWORD_DEFAULTS : defaults;
        Node *value = part == FUNCTION_ANNOTATIONS ? parameter->assignment.annotation
                      : part == defaults           ? parameter->assignment.value
                                                   : NULL;
        if (value && part == FUNCTION_DEFAULTS)
            generate_pushed(emitter, value);
        else if (value)
            push_entry(emitter, constant_text(emitter, parameter->assignment.target->symbol->name), value);
    }
    if (part == FUNCTION_ANNOTATIONS && node->definition.returns)
        push_entry(emitter, constant_string(emitter, "return"), node->definition.returns);
}

/* If there are positional defaults and all are constants, loads them into `to` as one tuple. */
static bool load_constant_defaults(Emitter *emitter, const Node *node, Register to) {
    NodeList defaults = {0};
    for (const Node *parameter = node->definition.parameters; parameter && parameter->detail != PARAMETER_STAR;
         parameter = parameter->next) {
        Node *value = parameter->assignment.value;
        if (value && !node_is_constant(value))
            return false;
        defaults = list_with(defaults, value);
    }
    if (defaults.first)
        EMIT(emitter, node, LOAD, .a = to, .b = constant_tuple(emitter, defaults.first));
    return defaults.first;
}

void generate_function(Emitter *emitter, Scope *scope, Register to) {
    Node *node = scope->node;
    if (!scope->child_number) {
        const Prototype *child = generate_code(emitter->compilation, scope, emitter);
        scope->child_number = emitter_append(emitter, children, child) + 1;
    }
    Register top = emitter->top;
    bool has_parts = node->kind == NODE_FUNCTION || node->kind == NODE_LAMBDA;
    Register function = is_temporary(emitter, to) && to < top ? to : take_register(emitter), first = emitter->top;
    EMIT(emitter, node, MAKE_FUNCTION, .a = function, .b = scope->child_number - 1);
    for (FunctionPart part = FUNCTION_DEFAULTS; has_parts && part <= FUNCTION_ANNOTATIONS; part++) {
        if (part == FUNCTION_DEFAULTS && load_constant_defaults(emitter, node, first)) {
            take_register(emitter);
        } else {
            generate_part(emitter, node, part);
            if (emitter->top == first)
                continue;
            emit(emitter, node->range,
                 (Instruction){part == FUNCTION_DEFAULTS ? OP_MAKE_TUPLE : OP_MAKE_DICT, .a = first, .b = first,
                               .c = emitter->top - first});
        }
        EMIT(emitter, node, SET_FUNCTION, .a = function, .b = first, .c = part);
        emitter->top = first;
    }
    emit_move(emitter, node, to, function);
    emitter->top = top;
}

static void generate_class(Emitter *emitter, Node *node, Register to) {
    Node body = {.kind = NODE_CLASS_BODY, .range = node->range, .scope = node->scope};
    Node name = {.kind = NODE_STRING, .range = node->range, .text = node->scope->name};
    body.next = &name;
    name.next = node->definition.parameters;
    EMIT(emitter, node, CLASS_BUILDER, .a = to);
    generate_call_of_top(emitter, node, &body, to);
}

/* Gives the next temporary, which holds the definition under `decorator` and those after it. */
static Register generate_decorated(Emitter *emitter, Node *node, Node *decorator) {
    Register result = take_register(emitter);
    if (decorator && tree_descend(emitter->tree, decorator)) {
        generate_into(emitter, decorator, result);
        take_register(emitter);
        generate_decorated(emitter, node, decorator->next);
        EMIT(emitter, decorator, CALL, .a = result, .b = result, .c = NO_OPERAND, .d = 1);
        tree_ascend(emitter->tree);
    } else if (node->kind == NODE_CLASS) {
        generate_class(emitter, node, result);
    } else {
        generate_function(emitter, node->scope, result);
    }
    emitter->top = result + 1;
    return result;
}

void generate_definition(Emitter *emitter, Node *node) {
    Register result = generate_decorated(emitter, node, node->definition.decorators);
    generate_store(emitter, node->definition.target, result, false);
}

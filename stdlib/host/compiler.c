/* The module `_compiler`: what `--dump-bytecode` and `tensorc check` need to know about a source that is not run. */
#include "lang/compiler/listing.h"
#include "lang/compiler/scopes.h"
#include "lang/syntax/parser.h"
#include "vm/interpreter/frame.h"
#include "vm/interpreter/import.h"
#include "vm/types/types.h"

NATIVE(compiler_listing) {
    const Bytes *source = as_bytes(args[0]);
    Code *code = vm_compile(vm, source->bytes, source->length, as_str(args[1])->bytes, COMPILE_MODULE);
    if (!code)
        return VALUE_EMPTY;
    Buffer text = vm_buffer(vm);
    list_image(&text, (const Image *)code->unit->storage.bytes);
    object_release(vm, code);
    return str_from_buffer(vm, &text);
}

typedef struct Survey {
    VM *vm;
    Tree *tree;
    List *imports, *uses;
    int guards; /* The `try` blocks with handlers that are around this place. */
} Survey;

static Value text_value(VM *vm, const Text *text) {
    return str_new(vm, text->key, text->length);
}

static Value line_of(const Survey *survey, const Node *node) {
    return value_int(source_line(&survey->tree->source, node->range.end - 1));
}

/* A global's name; and for any other variable, its name with a number that is its scope's own. */
static Value variable_key(VM *vm, const Symbol *symbol) {
    symbol = symbol->variable ?: symbol;
    bool is_attribute = symbol->scope->kind == SCOPE_CLASS && symbol->flags & (SYMBOL_ASSIGNED | SYMBOL_IMPORTED);
    if (symbol->storage == STORAGE_FRAME || is_attribute)
        return str_printf(vm, "%s@%u", symbol->name->key, symbol->first_use.start);
    return text_value(vm, symbol->name);
}

static bool add_imports(Survey *survey, const Node *statement) {
    VM *vm = survey->vm;
    bool is_from = statement->kind == NODE_IMPORT_FROM;
    const Node *item = statement->items;
    do {
        Value member = !is_from ? VALUE_NONE : item ? text_value(vm, item->text) : str_from_text(vm, "*");
        Value row = TUPLE_OF_OWNED(vm, line_of(survey, item ?: statement), value_int(is_from ? statement->detail : 0),
                                   text_value(vm, is_from ? statement->text : item->text), member,
                                   item ? variable_key(vm, item->operand->symbol) : VALUE_NONE,
                                   value_bool(item && item->detail), value_bool(survey->guards));
        if (!list_append_owned(vm, survey->imports, row))
            return false;
    } while (item && (item = item->next));
    return true;
}

static const Node *chain_root(const Node *node) {
    while (node->kind == NODE_ATTRIBUTE)
        node = node->operand;
    return node;
}

/* The name of an argument, which is empty for a positional one, or its stars; and the text of its value. */
static Value describe_argument(const Survey *survey, const Node *node) {
    VM *vm = survey->vm;
    const char *stars = node->kind == NODE_STARRED ? "*" : node->kind == NODE_DOUBLE_STARRED ? "**" : "";
    Extent value = node->kind == NODE_KEYWORD ? node->operand->range : node->range;
    return TUPLE_OF_OWNED(vm, node->kind == NODE_KEYWORD ? text_value(vm, node->text) : str_from_text(vm, stars),
                          str_new(vm, survey->tree->source.text + value.start, value.end - value.start));
}

/* `chain` is a name with any attributes after it, and `call` the call of it, if there is one. */
static bool add_use(Survey *survey, const Node *chain, const Node *call) {
    VM *vm = survey->vm;
    const Symbol *symbol = chain_root(chain)->symbol;
    List *attributes = list_new(vm, 0), *arguments = call ? list_new(vm, 0) : NULL;
    for (const Node *node = chain; !vm_failed(vm) && node->kind == NODE_ATTRIBUTE; node = node->operand)
        (void)!list_append_owned(vm, attributes, text_value(vm, node->text));
    for (const Node *node = call ? call->call.arguments : NULL; node && !vm_failed(vm); node = node->next)
        (void)!list_append_owned(vm, arguments, describe_argument(survey, node));
    bool is_assigned = (symbol->variable ?: symbol)->flags & (SYMBOL_ASSIGNED | SYMBOL_PARAMETER);
    Value row = TUPLE_OF_OWNED(vm, line_of(survey, chain), variable_key(vm, symbol), value_bool(is_assigned),
                               value_object(attributes), call ? value_object(arguments) : VALUE_NONE,
                               value_bool(survey->guards));
    return list_append_owned(vm, survey->uses, row) && !vm_failed(vm);
}

static bool survey_node(Survey *survey, const Node *node) {
    if (!vm_check_stack(survey->vm))
        return false;
    if (node->kind == NODE_IMPORT || node->kind == NODE_IMPORT_FROM)
        return add_imports(survey, node);
    if (chain_root(node)->kind == NODE_NAME)
        return add_use(survey, node, NULL);
    bool is_named_call = node->kind == NODE_CALL && chain_root(node->call.callee)->kind == NODE_NAME;
    if (is_named_call && !add_use(survey, node->call.callee, node))
        return false;
    for (int i = is_named_call; i < node_child_count(node); i++) {
        bool is_guarded = node->kind == NODE_TRY && i == 0 && node->attempt.handlers;
        survey->guards += is_guarded;
        for (EACH_NODE(child, node->children[i])) {
            bool is_stored = node->kind == NODE_ASSIGN && i == 0 && child->kind == NODE_ATTRIBUTE;
            if (!survey_node(survey, is_stored ? child->operand : child))
                return false;
        }
        survey->guards -= is_guarded;
    }
    return true;
}

NATIVE(compiler_survey) {
    const Bytes *source = as_bytes(args[0]);
    Error error = {.kind = ERROR_NONE};
    Tree tree = {.arena = {.allocator = &vm->allocator}, .stack_floor = vm->c_stack_floor};
    Survey survey = {vm, &tree, list_new(vm, 0), list_new(vm, 0)};
    if (!source_init(&tree.source, &vm->allocator, &error, source->bytes, source->length) || !parse(&tree, false) ||
        !resolve_scopes(&tree, false))
        vm_raise_source_error(vm, &error, as_str(args[1])->bytes, source->bytes, source->length);
    for (const Node *statement = tree.root; statement && !vm_failed(vm); statement = statement->next)
        survey_node(&survey, statement);
    tree_free(&tree);
    Value result = TUPLE_OF_OWNED(vm, value_object(survey.imports), value_object(survey.uses));
    if (vm_failed(vm))
        value_replace(vm, &result, VALUE_EMPTY);
    return result;
}

/* Whether the next step surely follows. The opcodes that the VM adds to the compiler's count as branches. */
static bool runs_on(uint8_t opcode) {
    bool leaves = opcode == OP_RETURN || (opcode >= OP_RAISE && opcode <= OP_RESUME_RAISE);
    return opcode < OPCODE_COUNT && !leaves && opcode_operands[opcode][0] != OPERAND_TARGET;
}

/* Whether a function runs straight into a `raise NotImplementedError`, with no branch on the way. */
NATIVE(compiler_is_stub) {
    if (!value_is(args[0], &function_type))
        return value_bool(false);
    Code *code = ((Function *)args[0].object)->code;
    if (!code_load(vm, code))
        return VALUE_EMPTY;
    const Str *refusal = vm_intern_text(vm, "NotImplementedError");
    if (!refusal)
        return VALUE_EMPTY;
    bool names_refusal = false;
    for (uint32_t i = 0; i < code->info.constant_count; i++)
        names_refusal |= value_is_str(code->constants[i]) && as_str(code->constants[i]) == refusal;
    const Step *step = code->steps;
    while (runs_on(step->opcode))
        step++;
    return value_bool(names_refusal && step->opcode == OP_RAISE && !(code->info.flags & CODE_GENERATOR));
}

NATIVE(compiler_built_in_modules) {
    const Library *library = vm->library;
    List *names = list_new(vm, library->embedded_count + library->native_count);
    for (size_t i = 0; names && i < library->embedded_count + library->native_count; i++) {
        const char *name =
            i < library->native_count ? library->native[i]->name : library->embedded[i - library->native_count].name;
        if (!list_append_owned(vm, names, str_new(vm, name, strlen(name)))) {
            object_release(vm, names);
            return VALUE_EMPTY;
        }
    }
    return value_object(names);
}

const ModuleSpec compiler_module = {
    .name = "_compiler",
    .functions = (const NativeSpec[]){{"listing", compiler_listing, "source: bytes, name: str"},
                                      {"survey", compiler_survey, "source: bytes, name: str"},
                                      {"is_stub", compiler_is_stub, "function"},
                                      {"built_in_modules", compiler_built_in_modules, ""},
                                      {0}},
};

#include "lang/compiler/scopes.h"

#include "lang/compiler/erasure.h"
#include "lang/compiler/folding.h"

#include <string.h>

typedef struct Resolver {
    Tree *tree;
    Scope *scope, *last_scope;
    bool quotes_annotations; /* After `from __future__ import annotations`. */
    bool in_iterable;        /* Of a comprehension. */
} Resolver;

#define refuse(resolver, node, ...) syntax_error(&(resolver)->tree->source, (node)->range, __VA_ARGS__)

static void visit(Resolver *resolver, Node *node);

static void visit_all(Resolver *resolver, Node *list) {
    for (EACH_NODE(node, list))
        visit(resolver, node);
}

static bool enter_scope(Resolver *resolver, ScopeKind kind, Node *node, Text *name) {
    Scope *parent = resolver->scope, *scope = tree_allocate(resolver->tree, 1, sizeof *scope);
    if (tree_failed(resolver->tree))
        return false;
    *scope = (Scope){.kind = kind, .parent = parent, .frame = scope, .node = node, .name = name};
    scope->last_symbol = &scope->symbols;
    scope->has_namespace = kind == SCOPE_CLASS;
    if (parent) {
        node->scope = resolver->last_scope->next = scope;
        scope->class_name = kind == SCOPE_CLASS ? name : parent->class_name;
    }
    if (parent && kind == SCOPE_COMPREHENSION) {
        scope->frame = parent->frame;
        scope->next_in_frame = scope->frame->next_in_frame;
        scope->frame->next_in_frame = scope;
    }
    resolver->scope = resolver->last_scope = scope;
    return true;
}

static void leave_scope(Resolver *resolver) {
    resolver->scope = resolver->scope->parent;
}

static Text *text_of(Resolver *resolver, const char *text) {
    return tree_text(resolver->tree, text, strlen(text));
}

/* Inside `class Name`, `__private` means `_Name__private`. */
static Text *mangle(Resolver *resolver, Text *name) {
    const Text *owner = resolver->scope->class_name;
    if (!owner || strncmp(name->key, "__", 2) != 0 || strcmp(name->key + name->length - 2, "__") == 0)
        return name;
    const char *stem = owner->key + strspn(owner->key, "_");
    char *joined = *stem ? tree_allocate(resolver->tree, owner->length + name->length + 2, 1) : NULL;
    if (!joined)
        return name;
    stpcpy(stpcpy(stpcpy(joined, "_"), stem), name->key);
    return text_of(resolver, joined) ?: name;
}

static Symbol *find_symbol(const Scope *scope, const Text *name) {
    const TableEntry *entry = table_find(&scope->table, &name, sizeof name);
    return entry ? entry->value : NULL;
}

static Symbol *enter_symbol(Resolver *resolver, Scope *scope, Text *name, Extent use) {
    Tree *tree = resolver->tree;
    if (tree_failed(tree))
        return NULL;
    TableEntry *entry = table_enter(&scope->table, &tree->arena, &name, sizeof name);
    if (entry && entry->value)
        return entry->value;
    Symbol *symbol = entry ? tree_allocate(tree, 1, sizeof *symbol) : NULL;
    if (!symbol) {
        error_out_of_memory(tree->source.error);
        return NULL;
    }
    *symbol = (Symbol){.name = name, .scope = scope, .first_use = use};
    *scope->last_symbol = symbol;
    scope->last_symbol = &symbol->next;
    return entry->value = symbol;
}

/* Gives the flags that the symbol had before. */
static unsigned use_name(Resolver *resolver, Node *name, unsigned flags) {
    if (tree_failed(resolver->tree))
        return 0;
    Symbol *symbol = enter_symbol(resolver, resolver->scope, mangle(resolver, name->text), name->range);
    if (!symbol)
        return 0;
    unsigned before = symbol->flags;
    symbol->flags |= flags;
    name->symbol = symbol;
    return before;
}

static void visit_name(Resolver *resolver, Node *name) {
    Scope *scope = resolver->scope;
    if (text_is(name->text, "__debug__")) {
        name->kind = NODE_TRUE;
        return;
    }
    if (scope->frame->kind == SCOPE_FUNCTION && text_is(name->text, "super"))
        scope->frame->class_cell = enter_symbol(resolver, scope->frame, text_of(resolver, "__class__"), name->range);
    use_name(resolver, name, SYMBOL_READ);
}

static void visit_target(Resolver *resolver, Node *node, unsigned flags, bool may_be_comparison) {
    if (!node || !tree_descend(resolver->tree, node))
        return;
    const char *verb = flags & SYMBOL_DELETED ? "delete" : "assign to";
    if (node->kind == NODE_NAME) {
        if (text_is(node->text, "__debug__"))
            refuse(resolver, node, "cannot %s __debug__", verb);
        use_name(resolver, node, flags);
    } else if (node->kind == NODE_ATTRIBUTE || node->kind == NODE_SUBSCRIPT) {
        visit(resolver, node);
    } else if (node->kind == NODE_TUPLE || node->kind == NODE_LIST) {
        int stars = 0;
        for (EACH_NODE(item, node->items)) {
            bool starred = item->kind == NODE_STARRED && !(flags & SYMBOL_DELETED);
            if (starred && stars++)
                refuse(resolver, node, "multiple starred expressions in assignment");
            visit_target(resolver, starred ? item->operand : item, flags, false);
        }
    } else if (node->kind == NODE_STARRED && !(flags & SYMBOL_DELETED)) {
        refuse(resolver, node, "starred assignment target must be in a list or tuple");
    } else {
        may_be_comparison &= node->kind > NODE_FALSE && node->kind != NODE_GENERATOR && node->kind != NODE_COMPARE;
        refuse(resolver, node, "cannot %s %s%s", verb, node_description(node),
               may_be_comparison ? " here. Maybe you meant '==' instead of '='?" : "");
    }
    tree_ascend(resolver->tree);
}

static void visit_assigned(Resolver *resolver, Node *target) {
    visit_target(resolver, target, SYMBOL_ASSIGNED, false);
}

static bool is_single_target(const Node *node) {
    return node->kind == NODE_NAME || node->kind == NODE_ATTRIBUTE || node->kind == NODE_SUBSCRIPT;
}

static void visit_annotation(Resolver *resolver, Node **annotation) {
    if (*annotation && resolver->quotes_annotations && !tree_failed(resolver->tree))
        *annotation = quote_expression(resolver->tree, *annotation);
    visit_all(resolver, *annotation);
}

static void visit_annotated(Resolver *resolver, Node *node) {
    Node *target = node->assignment.target;
    if (target->kind == NODE_TUPLE || target->kind == NODE_LIST)
        refuse(resolver, target, "only single target (not %s) can be annotated", node_description(target));
    else if (!is_single_target(target))
        refuse(resolver, target, "illegal target for annotation");
    visit_annotation(resolver, &node->assignment.annotation);
    visit_all(resolver, node->assignment.value);
    visit_assigned(resolver, target);
}

static void visit_declaration(Resolver *resolver, Node *node) {
    const char *word = node_description(node);
    unsigned flag = node->kind == NODE_GLOBAL ? SYMBOL_GLOBAL : SYMBOL_NONLOCAL;
    if (flag == SYMBOL_NONLOCAL && resolver->scope->kind == SCOPE_TOP)
        refuse(resolver, node, "nonlocal declaration not allowed at module level");
    for (EACH_NODE(name, node->items)) {
        const char *text = name->text->key;
        name->range = node->range;
        unsigned before = use_name(resolver, name, flag);
        if (before & SYMBOL_PARAMETER)
            refuse(resolver, node, "name '%s' is parameter and %s", text, word);
        else if (before & (SYMBOL_GLOBAL | SYMBOL_NONLOCAL) & ~flag)
            refuse(resolver, node, "name '%s' is nonlocal and global", text);
        else if (before & SYMBOL_READ)
            refuse(resolver, node, "name '%s' is used prior to %s declaration", text, word);
        else if (before & SYMBOL_ASSIGNED)
            refuse(resolver, node, "name '%s' is assigned to before %s declaration", text, word);
    }
}

static void visit_function(Resolver *resolver, Node *node) {
    visit_all(resolver, node->definition.decorators);
    for (EACH_NODE(parameter, node->definition.parameters)) {
        visit_all(resolver, parameter->assignment.value);
        visit_annotation(resolver, &parameter->assignment.annotation);
    }
    visit_annotation(resolver, &node->definition.returns);
    Node *target = node->definition.target;
    Text *name = target ? target->text : text_of(resolver, "<lambda>");
    visit_assigned(resolver, target);
    if (!enter_scope(resolver, SCOPE_FUNCTION, node, name))
        return;
    for (EACH_NODE(parameter, node->definition.parameters)) {
        Node *variable = parameter->assignment.target;
        if (variable && use_name(resolver, variable, SYMBOL_PARAMETER))
            refuse(resolver, variable, "duplicate argument '%s' in function definition", variable->symbol->name->key);
    }
    visit_all(resolver, node->definition.body);
    leave_scope(resolver);
}

static void visit_class(Resolver *resolver, Node *node) {
    Text *name = node->definition.target->text;
    visit_all(resolver, node->definition.decorators);
    visit_all(resolver, node->definition.parameters);
    visit_assigned(resolver, node->definition.target);
    Symbol *cell = tree_allocate(resolver->tree, 1, sizeof *cell);
    if (!cell || !enter_scope(resolver, SCOPE_CLASS, node, name))
        return;
    *cell = (Symbol){.name = text_of(resolver, "__class__"), .scope = resolver->scope};
    resolver->scope->class_cell = cell;
    visit_all(resolver, node->definition.body);
    leave_scope(resolver);
}

static bool is_comprehension(const Scope *scope) {
    return scope->kind == SCOPE_COMPREHENSION || (scope->node && scope->node->kind == NODE_GENERATOR);
}

static void require_async(Resolver *resolver, const Node *node, const char *word) {
    const Scope *scope = resolver->scope;
    while (is_comprehension(scope))
        scope = scope->parent;
    if (!scope_is_async(scope))
        refuse(resolver, node, "'%s' outside async function", word);
}

static void visit_iterable(Resolver *resolver, Node *clause) {
    bool was_in_iterable = resolver->in_iterable;
    resolver->in_iterable = true;
    visit(resolver, clause->right);
    resolver->in_iterable = was_in_iterable;
}

static void visit_comprehension(Resolver *resolver, Node *node) {
    Node *first = node->comprehension.clauses;
    bool is_generator = node->kind == NODE_GENERATOR;
    visit_iterable(resolver, first);
    if (!enter_scope(resolver, is_generator ? SCOPE_FUNCTION : SCOPE_COMPREHENSION, node,
                     text_of(resolver, "<genexpr>")))
        return;
    resolver->scope->is_generator = is_generator;
    for (EACH_NODE(clause, first)) {
        if (clause->kind == NODE_IF_CLAUSE) {
            visit(resolver, clause->operand);
            continue;
        }
        if (clause->detail)
            require_async(resolver, clause, "async for");
        if (clause != first)
            visit_iterable(resolver, clause);
        visit_assigned(resolver, clause->left);
    }
    visit(resolver, node->comprehension.element);
    leave_scope(resolver);
}

/* In a comprehension, `:=` assigns to a variable of the code around it. */
static void visit_walrus(Resolver *resolver, Node *node) {
    Node *target = node->assignment.target;
    if (target->kind != NODE_NAME)
        refuse(resolver, target, "cannot use assignment expressions with %s", node_description(target));
    if (resolver->in_iterable)
        refuse(resolver, node, "assignment expression cannot be used in a comprehension iterable expression");
    visit(resolver, node->assignment.value);
    use_name(resolver, target, 0);
    if (tree_failed(resolver->tree))
        return;
    Text *name = target->symbol->name;
    Scope *scope = resolver->scope;
    for (; is_comprehension(scope); scope = scope->parent) {
        const Symbol *inner = find_symbol(scope, name);
        if (inner && inner->flags & SYMBOL_ASSIGNED)
            refuse(resolver, target, "assignment expression cannot rebind comprehension iteration variable '%s'",
                   name->key);
    }
    if (scope != resolver->scope && scope->kind == SCOPE_CLASS)
        refuse(resolver, target, "assignment expression within a comprehension cannot be used in a class body");
    Symbol *symbol = enter_symbol(resolver, scope, name, target->range);
    if (symbol)
        symbol->flags |= SYMBOL_ASSIGNED | SYMBOL_VOLATILE;
}

static void visit_yield(Resolver *resolver, Node *node) {
    Scope *scope = resolver->scope;
    if (is_comprehension(scope))
        refuse(resolver, node, "'yield' inside %s", node_description(scope->node));
    else if (scope->kind != SCOPE_FUNCTION)
        refuse(resolver, node, "'yield' outside function");
    scope->is_generator = true;
    visit_all(resolver, node->operand);
}

static void visit_handler(Resolver *resolver, Node *node) {
    if (!node->handler.type && node->next)
        refuse(resolver, node, "default 'except:' must be last");
    visit_all(resolver, node->handler.type);
    visit_target(resolver, node->handler.target, SYMBOL_ASSIGNED | SYMBOL_DELETED, false);
    visit_all(resolver, node->handler.body);
}

static void visit_pattern(Resolver *resolver, Node *node) {
    if (!tree_descend(resolver->tree, node))
        return;
    if (node->kind == NODE_NAME) {
        visit_assigned(resolver, node);
    } else if (node->kind == NODE_FSTRING) {
        refuse(resolver, node, "patterns may only match literals and attribute lookups");
    } else if (pattern_is_value(node)) {
        visit(resolver, node);
    } else {
        bool starts_with_value = node->kind == NODE_PAIR || node->kind == NODE_CLASS_PATTERN;
        if (starts_with_value)
            visit(resolver, node->left);
        for (int i = starts_with_value; i < node_child_count(node); i++)
            for (EACH_NODE(part, node->children[i]))
                visit_pattern(resolver, part);
    }
    tree_ascend(resolver->tree);
}

static bool is_future_import(const Node *node) {
    return node->kind == NODE_IMPORT_FROM && !node->detail && text_is(node->text, "__future__");
}

static void visit_children(Resolver *resolver, Node *node, int first) {
    for (int i = first; i < node_child_count(node); i++)
        visit_all(resolver, node->children[i]);
}

static void visit(Resolver *resolver, Node *node) {
    if (!tree_descend(resolver->tree, node))
        return;
    switch (node->kind) {
    case NODE_NAME: visit_name(resolver, node); break;
    case NODE_FUNCTION:
    case NODE_LAMBDA: visit_function(resolver, node); break;
    case NODE_CLASS: visit_class(resolver, node); break;
    case NODE_LIST_COMPREHENSION ... NODE_GENERATOR: visit_comprehension(resolver, node); break;
    case NODE_WALRUS: visit_walrus(resolver, node); break;
    case NODE_YIELD:
    case NODE_YIELD_FROM: visit_yield(resolver, node); break;
    case NODE_GLOBAL:
    case NODE_NONLOCAL: visit_declaration(resolver, node); break;
    case NODE_ANNOTATED: visit_annotated(resolver, node); break;
    case NODE_HANDLER: visit_handler(resolver, node); break;
    case NODE_DELETE: visit_target(resolver, node->operand, SYMBOL_ASSIGNED | SYMBOL_DELETED, false); break;
    case NODE_IMPORTED: use_name(resolver, node->operand, SYMBOL_IMPORTED); break;
    case NODE_AWAIT:
    case NODE_ASYNC:
        require_async(resolver, node,
                      node->kind == NODE_AWAIT          ? "await"
                      : node->operand->kind == NODE_FOR ? "async for"
                                                        : "async with");
        visit(resolver, node->operand);
        break;
    case NODE_CASE:
        visit_pattern(resolver, node->choice.pattern);
        visit_children(resolver, node, 1);
        break;
    case NODE_ATTRIBUTE:
        node->text = mangle(resolver, node->text);
        visit(resolver, node->operand);
        break;
    case NODE_ASSIGN:
        visit(resolver, node->assignment.value);
        for (EACH_NODE(target, node->assignment.target))
            visit_target(resolver, target, SYMBOL_ASSIGNED, target == node->assignment.target && !target->next);
        break;
    case NODE_AUGMENTED:
        if (!is_single_target(node->assignment.target))
            refuse(resolver, node->assignment.target, "'%s' is an illegal expression for augmented assignment",
                   node_description(node->assignment.target));
        __attribute__((fallthrough));
    case NODE_FOR:
        visit_assigned(resolver, node->children[0]);
        visit_children(resolver, node, 1);
        break;
    case NODE_WITH_ITEM:
        visit(resolver, node->left);
        visit_assigned(resolver, node->right);
        break;
    case NODE_IMPORT_FROM:
        if (is_future_import(node))
            refuse(resolver, node, "from __future__ imports must occur at the beginning of the file");
        if (!node->items && resolver->scope->kind != SCOPE_TOP)
            refuse(resolver, node, "import * only allowed at module level");
        visit_children(resolver, node, 0);
        break;
    default:
        visit_children(resolver, node, 0);
        fold_constants(node);
        break;
    }
    tree_ascend(resolver->tree);
}

static void take_future_imports(Resolver *resolver) {
    static const char *const past[] = {"absolute_import", "division",       "generator_stop",   "generators",
                                       "nested_scopes",   "print_function", "unicode_literals", "with_statement"};
    Node *statement = resolver->tree->root;
    if (statement && statement->kind == NODE_EXPRESSION && statement->operand->kind == NODE_STRING)
        statement = statement->next;
    for (; statement && is_future_import(statement); statement = statement->next) {
        for (EACH_NODE(feature, statement->items)) {
            bool known = text_is(feature->text, "annotations");
            resolver->quotes_annotations |= known;
            for (size_t i = 0; i < COUNT_OF(past); i++)
                known |= text_is(feature->text, past[i]);
            if (!known)
                refuse(resolver, statement, "future feature %s is not defined", feature->text->key);
        }
        statement->kind = NODE_PASS;
    }
}

/* The variable of an enclosing function or comprehension that `name` means in `scope`; NULL for a global. */
static Symbol *find_enclosing(const Scope *scope, const Text *name) {
    for (scope = scope->parent; scope && scope->kind != SCOPE_TOP; scope = scope->parent) {
        if (scope->kind == SCOPE_CLASS) {
            if (name == scope->class_cell->name)
                return scope->class_cell;
            continue;
        }
        const Symbol *symbol = find_symbol(scope, name);
        if (symbol)
            return symbol->variable;
    }
    return NULL;
}

static bool place_symbol(Tree *tree, Symbol *symbol) {
    const Scope *scope = symbol->scope;
    bool is_own =
        symbol->flags & (SYMBOL_ASSIGNED | SYMBOL_PARAMETER | SYMBOL_IMPORTED) && !(symbol->flags & SYMBOL_NONLOCAL);
    if (symbol->flags & SYMBOL_GLOBAL)
        return true;
    if (!is_own)
        symbol->variable = find_enclosing(scope, symbol->name);
    else if (scope->kind == SCOPE_FUNCTION || scope->kind == SCOPE_COMPREHENSION)
        symbol->variable = symbol;
    if (!symbol->variable && symbol->flags & SYMBOL_NONLOCAL)
        return syntax_error(&tree->source, symbol->first_use, "no binding for nonlocal '%s' found", symbol->name->key);
    if (symbol->variable && symbol->variable->scope->frame != scope->frame)
        symbol->variable->flags |= SYMBOL_CAPTURED;
    symbol->storage = symbol->variable ? STORAGE_FRAME : scope->has_namespace ? STORAGE_NAMESPACE : STORAGE_GLOBAL;
    return true;
}

Scope *resolve_scopes(Tree *tree, bool has_namespace) {
    Resolver resolver = {.tree = tree};
    if (!enter_scope(&resolver, SCOPE_TOP, NULL, text_of(&resolver, "<module>")))
        return NULL;
    Scope *top = resolver.scope;
    top->has_namespace = has_namespace;
    take_future_imports(&resolver);
    visit_all(&resolver, tree->root);
    for (Scope *scope = top; scope && !tree_failed(tree); scope = scope->next)
        for (Symbol *symbol = scope->symbols; symbol && place_symbol(tree, symbol); symbol = symbol->next)
            continue;
    return tree_failed(tree) ? NULL : top;
}

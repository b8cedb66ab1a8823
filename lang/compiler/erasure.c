/* The `value` of each Text records how the module uses it: it points at the Text itself if code that is kept has that
 * name or string, and otherwise at the tree if erased code had it. */
#include "lang/compiler/erasure.h"

Node *quote_expression(Tree *tree, const Node *expression) {
    Extent range = expression->range;
    Text *text = tree_text(tree, tree->source.text + range.start, range.end - range.start);
    return tree_leaf(tree, NODE_STRING, expression, text);
}

static bool is_name(const Node *node, const char *name) {
    return node && node->kind == NODE_NAME && text_is(node->text, name);
}

static void note_erased(Tree *tree, const Node *node) {
    if (!node || !tree_descend(tree, node))
        return;
    if (node->kind == NODE_NAME && !node->text->value)
        node->text->value = tree;
    for (int i = 0; i < node_child_count(node); i++)
        for (EACH_NODE(child, node->children[i]))
            note_erased(tree, child);
    tree_ascend(tree);
}

static void erase(Tree *tree, Node **place, Node *replacement) {
    note_erased(tree, *place);
    *place = replacement;
}

static void erase_statement(Tree *tree, Node *statement) {
    note_erased(tree, statement);
    statement->kind = NODE_PASS;
}

static void erase_annotation(Tree *tree, Node *statement, bool keep_as_text) {
    Node **annotation = &statement->assignment.annotation, **value = &statement->assignment.value;
    if (*value && is_name(*annotation, "TypeAlias"))
        erase(tree, value, quote_expression(tree, *value));
    erase(tree, annotation, keep_as_text ? quote_expression(tree, *annotation) : NULL);
}

/* Tensor code has functions called `cast` too. */
static bool imports_cast(const Tree *tree) {
    for (EACH_NODE(statement, tree->root))
        if (statement->kind == NODE_IMPORT_FROM && text_is(statement->text, "typing"))
            for (EACH_NODE(item, statement->items))
                if (!item->detail && text_is(item->text, "cast"))
                    return true;
    return false;
}

/* `has_fields` says that the node is a statement of a class whose annotations declare its fields. */
static void erase_in(Tree *tree, Node **place, bool has_fields) {
    Node *node = *place;
    if (!tree_descend(tree, node))
        return;
    while (node->kind == NODE_CALL && is_name(node->call.callee, "cast") && node_count(node->call.arguments) == 2 &&
           imports_cast(tree)) {
        Node *value = node->call.arguments->next;
        note_erased(tree, node->call.callee);
        note_erased(tree, node->call.arguments);
        value->next = node->next;
        *place = node = value;
    }
    switch (node->kind) {
    case NODE_NAME:
    case NODE_STRING: node->text->value = node->text; break;
    case NODE_PARAMETER: erase(tree, &node->assignment.annotation, NULL); break;
    case NODE_ANNOTATED: erase_annotation(tree, node, has_fields); break;
    case NODE_FUNCTION:
        erase(tree, &node->definition.returns, NULL);
        if (is_name(node->definition.decorators, "overload"))
            erase_statement(tree, node);
        break;
    case NODE_IF:
        if (is_name(node->left->branch.test, "TYPE_CHECKING") && !node->left->next && !node->right)
            erase_statement(tree, node);
        break;
    case NODE_BRANCH:
        if (is_name(node->branch.test, "TYPE_CHECKING")) {
            note_erased(tree, node);
            node->branch.test->kind = NODE_FALSE;
            node->branch.body = NULL;
        } else if (node->branch.test && node->branch.test->kind == NODE_NOT &&
                   is_name(node->branch.test->operand, "TYPE_CHECKING")) {
            note_erased(tree, node->branch.test);
            node->branch.test->operand->kind = NODE_FALSE;
        }
        break;
    default: break;
    }
    has_fields =
        node->kind == NODE_CLASS && (node->definition.decorators || is_name(node->definition.parameters, "NamedTuple"));
    for (int i = 0; i < node_child_count(node) && node->kind != NODE_IMPORTED; i++)
        for (Node **child = &node->children[i]; *child && !tree_failed(tree); child = &(*child)->next)
            erase_in(tree, child, has_fields);
    tree_ascend(tree);
}

static void erase_imports(Tree *tree, Node *statement) {
    for (Node **item = &statement->items; *item;) {
        if (!(*item)->detail && (*item)->text->value == tree)
            *item = (*item)->next;
        else
            item = &(*item)->next;
    }
    if (!statement->items)
        statement->kind = NODE_PASS;
}

static bool is_type_variable(const Node *statement) {
    const Node *value = statement->kind == NODE_ASSIGN ? statement->assignment.value : NULL;
    return value && value->kind == NODE_CALL && is_name(value->call.callee, "TypeVar") &&
           statement->assignment.target->kind == NODE_NAME;
}

/* One that no code uses becomes its own text, as an alias does. */
static void erase_type_variable(Tree *tree, Node **place) {
    Node **value = &(*place)->assignment.value;
    const Text *name = (*place)->assignment.target->text;
    if (name->value == name)
        erase_in(tree, place, false);
    else
        erase(tree, value, quote_expression(tree, *value));
}

static bool imports_types(const Node *statement) {
    return statement->kind == NODE_IMPORT_FROM && statement->items && !statement->detail &&
           (text_is(statement->text, "typing") || text_is(statement->text, "collections.abc") ||
            text_is(statement->text, "_core.typing") || text_is(statement->text, "numpy.typing") ||
            text_is(statement->text, "torch._typing"));
}

bool erase_typing(Tree *tree) {
    for (Node **statement = &tree->root; *statement && !tree_failed(tree); statement = &(*statement)->next)
        if (!is_type_variable(*statement))
            erase_in(tree, statement, false);
    for (Node **statement = &tree->root; *statement && !tree_failed(tree); statement = &(*statement)->next)
        if (is_type_variable(*statement))
            erase_type_variable(tree, statement);
    if (tree_failed(tree))
        return false;
    for (EACH_NODE(statement, tree->root))
        if (imports_types(statement))
            erase_imports(tree, statement);
    return true;
}

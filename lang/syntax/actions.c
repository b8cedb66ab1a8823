#include "lang/syntax/actions.h"

#include <string.h>

#define CHILDREN(...) ((Node *[NODE_MAX_CHILDREN]){__VA_ARGS__})
#define refuse(tree, node, ...) syntax_error(&(tree)->source, (node)->range, __VA_ARGS__)

enum { DOTTED_NAME_LIMIT = 1024 };

Node *action_name(Tree *tree, NodeKind kind, Token name, Node *operand) {
    Node *node = tree_node(tree, kind, name.range.start, CHILDREN(operand));
    node->range = name.range;
    node->text = literal_name(tree, name);
    return node;
}

Text *action_dotted(Tree *tree, const Text *front, Token name) {
    Text *back = literal_name(tree, name);
    char joined[DOTTED_NAME_LIMIT];
    if (!tree_failed(tree) && front->length + back->length + 1 >= sizeof joined)
        syntax_error(&tree->source, name.range, "module name is too long");
    if (tree_failed(tree))
        return NULL;
    char *end = stpcpy(stpcpy(stpcpy(joined, front->key), "."), back->key);
    return tree_text(tree, joined, end - joined);
}

Node *action_imported(Tree *tree, uint32_t start, Text *path, Node *alias) {
    Node *node = tree_node(tree, NODE_IMPORTED, start, CHILDREN(alias));
    node->text = path;
    node->detail = alias != NULL;
    if (!alias && !tree_failed(tree))
        node->operand = tree_leaf(tree, NODE_NAME, node, tree_text(tree, path->key, strcspn(path->key, ".")));
    return node;
}

Node *action_capture(Tree *tree, Node *name) {
    if (!tree_failed(tree) && text_is(name->text, "_"))
        name->kind = NODE_WILDCARD;
    return name;
}

Node *action_parentheses(Tree *tree, uint32_t start, Node *inside) {
    if (inside->kind == NODE_STARRED)
        refuse(tree, inside, "cannot use starred expression here");
    if ((inside->kind == NODE_TUPLE || inside->kind == NODE_GENERATOR) && !inside->parenthesized)
        inside->range = (Extent){start, tree->position};
    inside->parenthesized = true;
    inside->outer_start = start;
    return inside;
}

static bool is_dict_entry(const Node *entry) {
    return entry->kind == NODE_PAIR || entry->kind == NODE_DOUBLE_STARRED;
}

Node *action_braces(Tree *tree, uint32_t start, Node *entries) {
    bool is_dict = !entries || is_dict_entry(entries);
    for (const Node *entry = entries; entry && !tree_failed(tree); entry = entry->next)
        if (is_dict_entry(entry) != is_dict)
            refuse(tree, entry, is_dict ? "':' expected after dictionary key" : "invalid syntax");
    return tree_node(tree, is_dict ? NODE_DICT : NODE_SET, start, CHILDREN(entries));
}

Node *action_comprehension(Tree *tree, NodeKind kind, uint32_t start, Node *element, Node *clauses) {
    if (element->kind == NODE_STARRED)
        refuse(tree, element, "iterable unpacking cannot be used in comprehension");
    if (element->kind == NODE_DOUBLE_STARRED)
        refuse(tree, element, "dict unpacking cannot be used in dict comprehension");
    return tree_node(tree, element->kind == NODE_PAIR ? NODE_DICT_COMPREHENSION : kind, start,
                     CHILDREN(element, clauses));
}

Node *action_keyword(Tree *tree, Node *name, Token sign, Node *value) {
    if (name->kind <= NODE_FALSE)
        refuse(tree, name, "cannot assign to %s", node_description(name));
    else if (name->kind != NODE_NAME || name->parenthesized)
        syntax_error(&tree->source, range_join(name->range, sign.range),
                     "expression cannot contain assignment, perhaps you meant \"==\"?");
    Node *node = tree_node(tree, NODE_KEYWORD, name->outer_start, CHILDREN(value));
    node->text = name->text;
    return node;
}

Node *action_arguments(Tree *tree, Token opening, Node *arguments, Token closing) {
    bool after_keyword = false, after_unpacking = false;
    Table seen = {0};
    for (Node *argument = arguments; argument && !tree_failed(tree); argument = argument->next) {
        if (argument->kind == NODE_KEYWORD) {
            after_keyword = true;
            TableEntry *entry = table_enter(&seen, &tree->arena, &argument->text, sizeof argument->text);
            if (!entry)
                error_out_of_memory(tree->source.error);
            else if (entry->value)
                refuse(tree, argument, "keyword argument repeated: %s", argument->text->key);
            else
                entry->value = argument;
        } else if (argument->kind == NODE_DOUBLE_STARRED) {
            after_unpacking = true;
        } else if (argument->kind == NODE_STARRED) {
            if (after_unpacking)
                refuse(tree, argument, "iterable argument unpacking follows keyword argument unpacking");
        } else if (argument->kind == NODE_GENERATOR && !argument->parenthesized) {
            if (argument != arguments || argument->next || closing.kind == TOKEN_COMMA)
                refuse(tree, argument, "Generator expression must be parenthesized");
            argument->range = range_join(opening.range, closing.range);
        } else if (after_keyword || after_unpacking) {
            refuse(tree, argument, "positional argument follows keyword argument%s",
                   after_unpacking ? " unpacking" : "");
        }
    }
    return arguments;
}

static const char *parameter_fault(const Node *parameter, bool is_first, unsigned kinds_seen, bool after_default) {
    bool after_star = kinds_seen & 1 << PARAMETER_STAR, has_default = parameter->assignment.value;
    if (kinds_seen & 1 << PARAMETER_DOUBLE_STAR)
        return "arguments cannot follow var-keyword argument";
    switch ((ParameterKind)parameter->detail) {
    case PARAMETER_PLAIN:
        return after_default && !has_default && !after_star ? "non-default argument follows default argument" : NULL;
    case PARAMETER_SLASH:
        if (kinds_seen & 1 << PARAMETER_SLASH)
            return "/ may appear only once";
        return after_star ? "/ must be ahead of *" : is_first ? "at least one argument must precede /" : NULL;
    case PARAMETER_STAR:
        if (!parameter->assignment.target && (!parameter->next || parameter->next->detail == PARAMETER_DOUBLE_STAR))
            return "named arguments must follow bare *";
        if (after_star)
            return "* argument may appear only once";
        return has_default ? "var-positional argument cannot have default value" : NULL;
    default: return has_default ? "var-keyword argument cannot have default value" : NULL;
    }
}

Node *action_parameters(Tree *tree, Node *parameters) {
    unsigned kinds_seen = 0;
    bool after_default = false;
    for (const Node *parameter = parameters; parameter && !tree_failed(tree); parameter = parameter->next) {
        const char *fault = parameter_fault(parameter, parameter == parameters, kinds_seen, after_default);
        if (fault)
            refuse(tree, parameter, "%s", fault);
        kinds_seen |= 1 << parameter->detail;
        after_default |= parameter->assignment.value != NULL;
    }
    return parameters;
}

Node *action_with_items(Tree *tree, Node *items) {
    if (items->kind == NODE_TUPLE && !items->next && items->items) /* `with (a as b, c):` was read as a tuple. */
        items = items->items;
    NodeList result = {0};
    for (Node *item = items, *next; item && !tree_failed(tree); item = next) {
        next = item->next;
        item->next = NULL;
        if (item->kind != NODE_WITH_ITEM)
            item = tree_node(tree, NODE_WITH_ITEM, item->outer_start, CHILDREN(item));
        result = list_with(result, item);
    }
    return result.first;
}

NodeList action_field(Tree *tree, Token opening, Node *value, Token sign, Token conversion, Node *specification) {
    const char *text = tree->source.text;
    Node *field = tree_node(tree, NODE_FIELD, opening.range.start, CHILDREN(value, specification));
    if (conversion.kind) {
        field->detail = (unsigned char)text[conversion.range.start];
        if (conversion.range.end != conversion.range.start + 1 || !strchr("sra", field->detail))
            syntax_error(&tree->source, conversion.range,
                         "f-string: invalid conversion character: expected 's', 'r', or 'a'");
    }
    if (!sign.kind)
        return list_of(field);
    if (!conversion.kind && !specification)
        field->detail = 'r';
    uint32_t end = sign.range.end + strspn(text + sign.range.end, " \t\n\f");
    Text *shown = tree_text(tree, text + opening.range.end, end - opening.range.end);
    return list_with(list_of(tree_leaf(tree, NODE_STRING, field, shown)), field);
}

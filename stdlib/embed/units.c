/* Reads each module, and notes the names that its top level binds. */
#include "stdlib/embed/units.h"

#include "lang/syntax/parser.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Names of modules ---- */

static bool cut_suffix(char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    if (length < suffix_length || strcmp(text + length - suffix_length, suffix) != 0)
        return false;
    text[length - suffix_length] = 0;
    return true;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* stdlib/python/os/path.tc is `os.path`, and stdlib/numpy/__init__.tc is the package `numpy`.
 * stdlib/core is `_core`, and stdlib/formats `_formats`, since users have packages with the plain names.
 * stdlib/tensorc is `_tensorc`, since `tensorc` is the front end's second name. */
static Unit unit_at(const char *path) {
    bool is_top_level = starts_with(path, "stdlib/python/") || starts_with(path, "stdlib/host/");
    const char *inner = strchr(path + (is_top_level ? strlen("stdlib/") : 0), '/') + 1;
    bool is_private = starts_with(path, "stdlib/core/") || starts_with(path, "stdlib/formats/") ||
                      starts_with(path, "stdlib/tensorc/");
    Unit unit = {.path = path};
    if (asprintf(&unit.name, "%s%s", is_private ? "_" : "", inner) < 0)
        err(1, "%s", path);
    cut_suffix(unit.name, ".tc");
    unit.is_package = cut_suffix(unit.name, "/__init__");
    for (char *slash; (slash = strchr(unit.name, '/'));)
        *slash = '.';
    return unit;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const Unit *)left)->name, ((const Unit *)right)->name);
}

Unit *units_find(const Units *units, const char *name) {
    return bsearch(&(Unit){.name = (char *)name}, units->items, units->count, sizeof(Unit), by_name);
}

const char *unit_text(Unit *unit, const char *bytes, size_t length) {
    const Text *text = tree_text(&unit->tree, bytes, length);
    if (!text)
        errx(1, "out of memory");
    return text->key;
}

/* `package.inner`, where the package is the first `length` bytes of a name. Either may be empty. */
static const char *joined(Unit *unit, const char *package, size_t length, const char *inner) {
    char *name;
    if (asprintf(&name, "%.*s%s%s", (int)length, package, length && *inner ? "." : "", inner) < 0)
        err(1, "%s", unit->path);
    const char *kept = unit_text(unit, name, strlen(name));
    free(name);
    return kept;
}

/* The absolute name of the module after `from`. */
static const char *source_of(Unit *unit, const Node *statement) {
    size_t length = statement->detail ? strlen(unit->name) : 0;
    for (int ascents = statement->detail - unit->is_package; ascents > 0; ascents--) {
        const char *dot = memrchr(unit->name, '.', length);
        length = dot ? (size_t)(dot - unit->name) : 0;
    }
    return joined(unit, unit->name, length, statement->text ? statement->text->key : "");
}

/* ---- Bindings ---- */

void unit_bind(Unit *unit, Binding binding) {
    if (!array_push(unit->tree.arena.allocator, &unit->bindings, binding))
        errx(1, "out of memory");
}

static uint32_t line_of(const Unit *unit, const Node *node) {
    return source_line(&unit->tree.source, node->range.start);
}

static bool is_name(const Node *node, const char *name) {
    return node && node->kind == NODE_NAME && text_is(node->text, name);
}

static void bind_target(Unit *unit, const Node *target) {
    if (target->kind == NODE_NAME) {
        const char *name = target->text->key;
        unit_bind(unit, (Binding){.name = name, .line = line_of(unit, target), .is_offered = name[0] != '_'});
    } else if (target->kind == NODE_TUPLE) {
        for (EACH_NODE(item, target->items))
            bind_target(unit, item);
    }
}

static void bind_imports(const Units *units, Unit *unit, const Node *statement, bool is_lazy) {
    const char *module = source_of(unit, statement);
    if (!statement->items)
        unit_bind(unit, (Binding){.module = module, .line = line_of(unit, statement), .is_lazy = is_lazy});
    for (EACH_NODE(item, statement->items)) {
        const char *name = item->operand->text->key, *submodule = joined(unit, module, strlen(module), item->text->key);
        bool is_module = strcmp(module, unit->name) == 0 && units_find(units, submodule);
        bool is_repeated = item->detail && item->text == item->operand->text;
        LazyKind module_kind = is_repeated ? LAZY_LISTED_MODULE : LAZY_MODULE;
        unit_bind(unit, (Binding){
                            .name = name,
                            .module = is_module ? submodule : module,
                            .original = is_module ? NULL : item->text->key,
                            .kind = is_module ? module_kind : LAZY_IMPORT,
                            .line = line_of(unit, item),
                            .is_lazy = is_lazy,
                            .is_offered = !is_module && name[0] != '_' && (is_lazy || is_repeated),
                        });
    }
}

static void bind_expression(Unit *unit, const Node *statement) {
    const Node *target = statement->kind == NODE_ASSIGN ? statement->assignment.target : NULL;
    if (!target || target->kind != NODE_NAME || target->next)
        errx(1, "%s:%u: error: a lazy block holds only `from` imports, and assignments to one name", unit->path,
             line_of(unit, statement));
    Extent range = statement->assignment.value->range;
    unit_bind(unit, (Binding){
                        .name = target->text->key,
                        .original = unit_text(unit, unit->tree.source.text + range.start, range.end - range.start),
                        .kind = LAZY_EXPRESSION,
                        .line = line_of(unit, statement),
                        .is_lazy = true,
                        .is_offered = target->text->key[0] != '_',
                    });
}

static void blank_out(Unit *unit, uint32_t start, uint32_t end) {
    for (uint32_t i = start; i < end; i++)
        unit->code[i] = unit->code[i] == '\n' ? '\n' : ' ';
}

static void take_lazy_block(const Units *units, Unit *unit, const Node *block) {
    uint32_t end = block->range.start;
    for (EACH_NODE(statement, block->left->right)) {
        if (statement->kind == NODE_IMPORT_FROM)
            bind_imports(units, unit, statement, true);
        else
            bind_expression(unit, statement);
        end = statement->range.end;
    }
    blank_out(unit, block->range.start, end);
}

static void mark_listed(Unit *unit, const Node *all) {
    unit->has_all = true;
    for (EACH_NODE(item, all->items))
        for (size_t i = 0; item->kind == NODE_STRING && i < unit->bindings.count; i++)
            if (unit->bindings.items[i].name == item->text->key)
                unit->bindings.items[i].is_listed = unit->bindings.items[i].is_offered = true;
}

static void bind_top_level(const Units *units, Unit *unit) {
    const Node *all = NULL;
    for (EACH_NODE(statement, unit->tree.root)) {
        switch (statement->kind) {
        case NODE_FUNCTION:
        case NODE_CLASS: bind_target(unit, statement->definition.target); break;
        case NODE_IMPORT_FROM:
            if (strcmp(source_of(unit, statement), "_core.lazy") == 0)
                blank_out(unit, statement->range.start, statement->range.end);
            else
                bind_imports(units, unit, statement, false);
            break;
        case NODE_ANNOTATED:
            if (statement->assignment.value && !is_name(statement->assignment.annotation, "TypeAlias"))
                bind_target(unit, statement->assignment.target);
            break;
        case NODE_ASSIGN:
            for (EACH_NODE(target, statement->assignment.target))
                bind_target(unit, target);
            if (is_name(statement->assignment.target, "__all__") && statement->assignment.value->kind == NODE_LIST)
                all = statement->assignment.value;
            break;
        case NODE_IF:
            if (is_name(statement->left->left, "LAZY"))
                take_lazy_block(units, unit, statement);
            break;
        default: break;
        }
    }
    if (all)
        mark_listed(unit, all);
}

/* ---- Reading ---- */

static void parse_file(Unit *unit, Allocator *allocator) {
    FILE *file = fopen(unit->path, "rb");
    if (!file)
        err(1, "%s", unit->path);
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&text, &capacity, 0, file);
    unit->tree.arena.allocator = allocator;
    if (!source_init(&unit->tree.source, allocator, &unit->error, text, length < 0 ? 0 : length) ||
        !parse(&unit->tree, false))
        errx(1, "%s:%u:%u: error: %s", unit->path, unit->error.span.line, unit->error.span.column + 1,
             unit->error.message);
    if (!(unit->code = strdup(unit->tree.source.text)))
        err(1, "%s", unit->path);
    free(text);
    fclose(file);
}

void units_read(Units *units, char *const paths[], size_t count) {
    *units = (Units){.items = calloc(count + 1, sizeof(Unit)), .count = count};
    if (!units->items)
        errx(1, "out of memory");
    allocator_init(&units->allocator, true);
    for (size_t i = 0; i < count; i++)
        units->items[i] = unit_at(paths[i]);
    qsort(units->items, count, sizeof(Unit), by_name);
    for (size_t i = 0; i < count; i++) {
        parse_file(&units->items[i], &units->allocator);
        bind_top_level(units, &units->items[i]);
    }
}

void units_free(Units *units) {
    for (Unit *unit = units->items; unit->path; unit++) {
        array_free(&units->allocator, &unit->bindings);
        tree_free(&unit->tree);
        free(unit->code);
        free(unit->name);
    }
    allocator_finish(&units->allocator);
    free(units->items);
}

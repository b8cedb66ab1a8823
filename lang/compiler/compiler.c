#include "lang/compiler/compiler.h"

#include "lang/compiler/erasure.h"
#include "lang/compiler/generator.h"
#include "lang/syntax/parser.h"

#include <string.h>

static bool compile_tree(Buffer *image, Tree *tree, const CompileOptions *options) {
    if (!parse(tree, options->mode == COMPILE_EXPRESSION))
        return false;
    if (options->is_library && !erase_typing(tree))
        return false;
    Scope *top = resolve_scopes(tree, options->mode != COMPILE_MODULE);
    Compilation compilation = {.tree = tree, .options = options};
    const Prototype *code = top ? generate_top_level(&compilation, top) : NULL;
    if (!code)
        return false;
    ImageHeader header = {.filename = {options->filename, strlen(options->filename)},
                          .source = {tree->source.text, options->is_library ? 0 : tree->source.length},
                          .is_library = options->is_library};
    image_write(image, &header, code, options->shared_texts);
    return !image->failed || error_out_of_memory(tree->source.error);
}

bool compile_source(Buffer *image, Error *error, const char *text, size_t length, const CompileOptions *options) {
    Tree tree = {.arena = {.allocator = image->allocator}, .stack_floor = options->stack_floor, .stop = options->stop};
    error->kind = ERROR_NONE;
    bool compiled =
        source_init(&tree.source, image->allocator, error, text, length) && compile_tree(image, &tree, options);
    if (options->incomplete)
        *options->incomplete = !compiled && tree.incomplete;
    tree_free(&tree);
    if (!compiled)
        buffer_free(image);
    return compiled;
}

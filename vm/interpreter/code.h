/* Code objects, which run what is in an image, and the functions made from them. */
#pragma once

#include "lang/bytecode/image.h"
#include "vm/vm.h"

/* An image that the code objects made from it share. */
typedef struct Unit {
    uint32_t references;
    ImageHeader header;
    Buffer storage; /* Empty for an embedded image. */
} Unit;

typedef struct Code {
    Object header;
    struct Step *steps; /* NULL until code_load, as are all the arrays. */
    uint32_t frame_size;
    uint32_t plain_arity;   /* If all its parameters are positional and it is no generator, their count. */
    Site site;              /* Of its first instruction; zero for library code. */
    uint32_t class_capture; /* One more than the index of `__class__` among its captures, or zero. */
    CodeHeader info;

    Value *constants;
    Str **local_names;
    struct Code **children; /* Each is NULL until it is first needed. */
    ImageReader *child_places;
    size_t block_size; /* Of the one block that holds all these arrays, and starts at `steps`. */
    Region *regions;
    uint32_t *step_regions;

    Unit *unit;
    ImageReader start, body, spans;
} Code;

/* An entry of the table through which a Site leads to its code. */
typedef struct CodePlace {
    Code *code;
    uint32_t generation, next_vacant;
} CodePlace;

typedef struct Cell {
    Object header;
    Value value;
} Cell;

typedef struct Function {
    Object header;
    Code *code;
    Dict *globals;
    Tuple *defaults;
    Dict *keyword_defaults, *annotations;
    Value name, qualified_name, doc, module; /* Empty until they are set: till then, the code and globals tell. */
    uint32_t cell_count;
    Cell *cells[];
} Function;

typedef struct Method {
    Object header;
    Value function, self;
} Method;

extern const TypeSpec cell_type;

/* The top level of an image that outlives the VM; and of one that is in `image`, which is consumed even on failure. */
Code *code_from_image(VM *vm, const Image *image);
Code *code_from_buffer(VM *vm, Buffer *image);

/* Runs the top level of an image, and gives what it returns. `names` is for CODE_NAMESPACE: empty means `globals`. */
Value code_run(VM *vm, Code *code, Dict *globals, Value names);

/* Decodes the body, unless that has been done. */
MUST_CHECK bool code_load(VM *vm, Code *code);
/* Borrowed. The parent must be loaded. */
Code *code_child(VM *vm, Code *parent, uint32_t index);
/* The code must be loaded, as any in a Traceback is. Without source in the image, the columns are zero. */
SourceSpan code_span(const Code *code, uint32_t instruction);
Capture code_capture(const Code *code, uint32_t index);
/* The code that a Site is in, borrowed, or NULL if it has been freed. */
Code *code_at_site(const VM *vm, Site site);

/* Its cells are left for the caller to fill. */
Function *function_new(VM *vm, Code *code, Dict *globals);

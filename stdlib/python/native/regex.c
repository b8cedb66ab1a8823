/* The `_regex` module: PCRE2, under `re`, which turns Python's syntax into PCRE2's. */
#include "stdlib/python/native/loader.h"
#include "vm/types/text/utf8.h"
#include "vm/types/types.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                                                   \
    X(pcre2_general_context_create_8) X(pcre2_general_context_free_8) X(pcre2_compile_context_create_8)                \
    X(pcre2_compile_context_free_8) X(pcre2_compile_8) X(pcre2_code_free_8) X(pcre2_get_error_message_8)               \
    X(pcre2_match_data_create_from_pattern_8) X(pcre2_match_data_free_8) X(pcre2_match_8)                              \
    X(pcre2_get_ovector_pointer_8) X(pcre2_get_ovector_count_8) X(pcre2_match_context_create_8)                        \
    X(pcre2_match_context_free_8) X(pcre2_set_callout_8)
/* clang-format on */

typedef struct Pcre {
    FUNCTIONS(LIBRARY_MEMBER)
} Pcre;

typedef struct Program {
    Object header;
    Pcre pcre;
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *polling;
    bool is_text;
} Program;

/* The flags of `re`. */
enum { IGNORECASE = 2, MULTILINE = 8, DOTALL = 16, VERBOSE = 64, ASCII = 256 };

static Value raise_failure(VM *vm, const Pcre *pcre, int code, ExceptionKind kind) {
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return vm_raise_out_of_memory(vm);
    if (code == PCRE2_ERROR_MATCHLIMIT)
        return vm_raise(vm, kind, "the regular expression backtracks too much on this text");
    PCRE2_UCHAR message[256];
    pcre->pcre2_get_error_message_8(code, message, sizeof message);
    return vm_raise(vm, kind, "%s", message);
}

static bool read_subject(VM *vm, bool is_text, Value value, ByteSpan *span) {
    if (is_text ? value_is_str(value) : value_as_byte_span(value, span)) {
        if (is_text)
            *span = (ByteSpan){as_str(value)->bytes, as_str(value)->length};
        span->bytes = span->length ? span->bytes : "";
        return true;
    }
    return vm_fail(vm, TypeError, "expected a %s, got '%s'", is_text ? "string" : "bytes-like object",
                   value_type_name(vm, value));
}

static size_t clamp(int64_t position, size_t count) {
    return position < 0 ? 0 : (size_t)position < count ? (size_t)position : count;
}

/* Gives None, or `places` filled with the start and end of each group, in characters, or -1 if it took no part. The
 * caller makes that list, since making an object here could start finalizers that use this same program.
 * Characters are counted from where the search began, so that a scan of a long text takes linear time. */
NATIVE(program_run) {
    static const uint32_t manners[] = {0, PCRE2_ANCHORED, PCRE2_ANCHORED | PCRE2_ENDANCHORED, PCRE2_NOTEMPTY_ATSTART};
    const Program *program = (Program *)self.object;
    ByteSpan subject;
    if (!vm_poll(vm) || !read_subject(vm, program->is_text, args[0], &subject))
        return VALUE_EMPTY;
    const Str *wide = program->is_text && !str_is_ascii(as_str(args[0])) ? as_str(args[0]) : NULL;
    size_t size = wide ? wide->count : subject.length;
    size_t first = clamp(args[1].integer, size), last = clamp(args[2].integer, size);
    if (first > last)
        return VALUE_NONE;
    size_t start = wide ? str_offset(wide, first) : first, end = wide ? str_offset(wide, last) : last;
    int status = program->pcre.pcre2_match_8(program->code, (PCRE2_SPTR)subject.bytes, end, start,
                                             PCRE2_NO_UTF_CHECK | manners[args[3].integer & 3], program->match,
                                             program->polling);
    if (status == PCRE2_ERROR_CALLOUT)
        return VALUE_EMPTY;
    if (status < 0)
        return status == PCRE2_ERROR_NOMATCH ? VALUE_NONE : raise_failure(vm, &program->pcre, status, RuntimeError);
    const PCRE2_SIZE *offsets = program->pcre.pcre2_get_ovector_pointer_8(program->match);
    size_t offset_count = 2 * (size_t)program->pcre.pcre2_get_ovector_count_8(program->match);
    List *places = as_list(args[4]);
    for (size_t i = 0; i < offset_count; i++) {
        size_t at = offsets[i];
        if (i >= 2 * (size_t)status)
            at = PCRE2_UNSET;
        else if (wide && at != PCRE2_UNSET)
            at = at >= start ? first + utf8_count(subject.bytes + start, at - start)
                             : first - utf8_count(subject.bytes + at, start - at);
        if (!list_append(vm, places, value_int(at)))
            return VALUE_EMPTY;
    }
    return value_retain(args[4]);
}

static void program_destroy(VM *vm UNUSED, Object *self) {
    Program *program = (Program *)self;
    if (program->match)
        program->pcre.pcre2_match_data_free_8(program->match);
    if (program->polling)
        program->pcre.pcre2_match_context_free_8(program->polling);
    if (program->code)
        program->pcre.pcre2_code_free_8(program->code);
}

static const TypeSpec program_type = {
    .name = "_regex.Program",
    .size = sizeof(Program),
    .flags = TYPE_FINAL,
    .slots = {.destroy = program_destroy},
    .methods =
        (const NativeSpec[]){{"run", program_run, "subject, start: int, end: int, manner: int, places: list"}, {0}},
};

static uint32_t options_of(int64_t flags, bool is_text) {
    uint32_t options = PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_BACKSLASH_C;
    options |= flags & IGNORECASE ? PCRE2_CASELESS : 0;
    options |= flags & MULTILINE ? PCRE2_MULTILINE : 0;
    options |= flags & DOTALL ? PCRE2_DOTALL : 0;
    options |= flags & VERBOSE ? PCRE2_EXTENDED : 0;
    return options | (!is_text ? PCRE2_NEVER_UTF : flags & ASCII ? PCRE2_UTF : PCRE2_UTF | PCRE2_UCP);
}

/* `re` puts callouts in each pattern, at its start and wherever it can backtrack to. */
static int poll_from_callout(pcre2_callout_block *block UNUSED, void *vm) {
    return vm_poll(vm) ? 0 : PCRE2_ERROR_CALLOUT;
}

NATIVE(regex_compile) {
    const Pcre *pcre = (const Pcre *)((Module *)self.object)->state;
    bool is_text = value_is_str(args[0]);
    Program *program = object_new(vm, &program_type);
    ByteSpan source;
    if (!program || !read_subject(vm, is_text, args[0], &source)) {
        object_release(vm, program);
        return VALUE_EMPTY;
    }
    program->pcre = *pcre;
    program->is_text = is_text;
    int code = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE offset;
    pcre2_general_context *memory =
        pcre->pcre2_general_context_create_8(library_allocate, library_free, &vm->allocator);
    pcre2_compile_context *context = memory ? pcre->pcre2_compile_context_create_8(memory) : NULL;
    if (context)
        program->code = pcre->pcre2_compile_8((PCRE2_SPTR)source.bytes, source.length,
                                              options_of(args[1].integer, is_text), &code, &offset, context);
    if (program->code && (program->polling = pcre->pcre2_match_context_create_8(memory))) {
        pcre->pcre2_set_callout_8(program->polling, poll_from_callout, vm);
        program->match = pcre->pcre2_match_data_create_from_pattern_8(program->code, memory);
    }
    pcre->pcre2_compile_context_free_8(context);
    pcre->pcre2_general_context_free_8(memory);
    if (program->match)
        return value_object(program);
    code = program->code ? PCRE2_ERROR_NOMEMORY : code;
    object_release(vm, program);
    return raise_failure(vm, pcre, code, ValueError);
}

static bool initialize(VM *vm, Module *module) {
    return library_load(vm, "libpcre2-8.so.0", (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, module->state);
}

const ModuleSpec regex_module = {
    .name = "_regex",
    .functions = (const NativeSpec[]){{"compile", regex_compile, "source, flags: int"}, {0}},
    .initialize = initialize,
    .state_size = sizeof(Pcre),
};

/* The `_regex` module: PCRE2, under `re`, which turns Python's syntax into PCRE2's.
 *
 * PCRE2's 8-bit library reads a str as it is stored, but is built to hold only 64 KiB of compiled pattern. A larger
 * one, such as an alternation of a whole vocabulary, goes to the 32-bit library, with its subjects widened to match. */
#include "stdlib/python/native/loader.h"
#include "vm/types/text/utf8.h"
#include "vm/types/types.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                                                   \
    X(pcre2_general_context_create) X(pcre2_general_context_free) X(pcre2_compile_context_create)                      \
    X(pcre2_compile_context_free) X(pcre2_set_compile_extra_options) X(pcre2_compile) X(pcre2_code_free)               \
    X(pcre2_get_error_message) X(pcre2_match_data_create_from_pattern) X(pcre2_match_data_free) X(pcre2_match)         \
    X(pcre2_get_ovector_pointer) X(pcre2_get_ovector_count) X(pcre2_match_context_create) X(pcre2_match_context_free)  \
    X(pcre2_set_callout) X(pcre2_set_match_limit) X(pcre2_set_depth_limit)
/* clang-format on */
#define NARROW_NAME(name) #name "_8",
#define WIDE_NAME(name) #name "_32",

/* The functions of both libraries differ only in what their pointers point to. */
typedef struct Pcre {
    FUNCTIONS(LIBRARY_MEMBER)
} Pcre;

typedef struct Program {
    Object header;
    Pcre pcre;
    __typeof__(pcre2_get_error_message) *describe; /* Always the 8-bit library's. */
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    VM *vm;
    uint32_t last_group; /* That closed, on the way to the latest match. */
    bool is_text, is_wide;
    Value widened; /* What `units` holds, if that cannot change: a scan widens its subject once. */
    Buffer units;
} Program;

/* A match may backtrack this often, so that a lazy match gets through any text and an exponential one is stopped. */
enum { BASE_STEPS = 10000000, STEPS_PER_CHARACTER = 100 };

static Value raise_failure(VM *vm, const Program *program, int code, ExceptionKind kind) {
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return vm_raise_out_of_memory(vm);
    if (code == PCRE2_ERROR_MATCHLIMIT)
        return vm_raise(vm, kind, "the regular expression backtracks too much on this text");
    PCRE2_UCHAR message[256];
    program->describe(code, message, sizeof message);
    return vm_raise(vm, kind, "%s", message);
}

static bool widen(VM *vm, Program *program, Value value, ByteSpan span) {
    if (!value_is_empty(program->widened) && program->widened.object == value.object)
        return true;
    value_replace(vm, &program->widened, VALUE_EMPTY);
    buffer_free(&program->units);
    program->units = vm_buffer(vm);
    size_t count = program->is_text ? as_str(value)->count : span.length;
    uint32_t *units = (uint32_t *)buffer_extend(&program->units, (count + 1) * sizeof *units);
    if (!units) {
        vm_raise_out_of_memory(vm);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        units[i] = program->is_text ? utf8_next(&span.bytes) : (uint8_t)*span.bytes++;

    if (value_is_exactly(value, &str_type) || value_is_exactly(value, &bytes_type))
        program->widened = value_retain(value);
    return true;
}

/* Gives the code units of a str or of bytes, and their number. */
static bool read_units(VM *vm, Program *program, Value value, ByteSpan *span) {
    if (program->is_text ? !value_is_str(value) : !value_as_byte_span(value, span))
        return vm_fail(vm, TypeError, "expected a %s, got '%s'", program->is_text ? "string" : "bytes-like object",
                       value_type_name(vm, value));
    if (program->is_text)
        *span = (ByteSpan){as_str(value)->bytes, as_str(value)->length};
    span->bytes = span->length ? span->bytes : "";
    if (!program->is_wide)
        return true;
    if (!widen(vm, program, value, *span))
        return false;
    *span = (ByteSpan){program->units.bytes, program->units.length / sizeof(uint32_t) - 1};
    return true;
}

static size_t clamp(int64_t position, size_t count) {
    return position < 0 ? 0 : (size_t)position < count ? (size_t)position : count;
}

static void limit_steps(const Program *program, size_t length) {
    uint64_t steps = BASE_STEPS + (uint64_t)length * STEPS_PER_CHARACTER;
    uint32_t limit = steps < UINT32_MAX ? steps : UINT32_MAX;
    program->pcre.pcre2_set_match_limit(program->context, limit);
    program->pcre.pcre2_set_depth_limit(program->context, limit);
}

/* Gives None, or `places` filled with the start and end of each group, in characters, or -1 if it took no part, and
 * then the group that closed last. The caller makes that list, since making an object here could start finalizers that
 * use this same program. Characters are counted from where the search began, so that a scan takes linear time. */
NATIVE(program_run) {
    static const uint32_t manners[] = {0, PCRE2_ANCHORED, PCRE2_ANCHORED | PCRE2_ENDANCHORED, PCRE2_NOTEMPTY_ATSTART};
    Program *program = (Program *)self.object;
    ByteSpan subject;
    if (!vm_poll(vm) || !read_units(vm, program, args[0], &subject))
        return VALUE_EMPTY;
    bool is_multibyte = program->is_text && !program->is_wide && !str_is_ascii(as_str(args[0]));
    const Str *multibyte = is_multibyte ? as_str(args[0]) : NULL;
    size_t size = multibyte ? multibyte->count : subject.length;
    size_t first = clamp(args[1].integer, size), last = clamp(args[2].integer, size);
    if (first > last)
        return VALUE_NONE;
    size_t start = multibyte ? str_offset(multibyte, first) : first,
           end = multibyte ? str_offset(multibyte, last) : last;
    limit_steps(program, end - start);
    int status =
        program->pcre.pcre2_match(program->code, (PCRE2_SPTR)subject.bytes, end, start,
                                  PCRE2_NO_UTF_CHECK | manners[args[3].integer & 3], program->match, program->context);
    if (status == PCRE2_ERROR_CALLOUT)
        return VALUE_EMPTY;
    if (status < 0)
        return status == PCRE2_ERROR_NOMATCH ? VALUE_NONE : raise_failure(vm, program, status, RuntimeError);
    const PCRE2_SIZE *offsets = program->pcre.pcre2_get_ovector_pointer(program->match);
    size_t offset_count = 2 * (size_t)program->pcre.pcre2_get_ovector_count(program->match);
    List *places = as_list(args[4]);
    for (size_t i = 0; i < offset_count; i++) {
        size_t at = offsets[i];
        if (i >= 2 * (size_t)status)
            at = PCRE2_UNSET;
        else if (multibyte && at != PCRE2_UNSET)
            at = at >= start ? first + utf8_count(subject.bytes + start, at - start)
                             : first - utf8_count(subject.bytes + at, start - at);
        if (!list_append(vm, places, value_int(at)))
            return VALUE_EMPTY;
    }
    return list_append(vm, places, value_int(program->last_group)) ? value_retain(args[4]) : VALUE_EMPTY;
}

static void program_destroy(VM *vm, Object *self) {
    Program *program = (Program *)self;
    program->pcre.pcre2_match_data_free(program->match);
    program->pcre.pcre2_match_context_free(program->context);
    program->pcre.pcre2_code_free(program->code);
    value_release(vm, program->widened);
    buffer_free(&program->units);
}

static const TypeSpec program_type = {
    .name = "_regex.Program",
    .size = sizeof(Program),
    .flags = TYPE_FINAL,
    .slots = {.destroy = program_destroy},
    .methods =
        (const NativeSpec[]){{"run", program_run, "subject, start: int, end: int, manner: int, places: list"}, {0}},
};

/* `re` puts callouts in each pattern: at its start, wherever it can backtrack to, and at its end. */
static int on_callout(pcre2_callout_block *block, void *data) {
    Program *program = data;
    program->last_group = block->capture_last;
    return vm_poll(program->vm) ? 0 : PCRE2_ERROR_CALLOUT;
}

/* Gives zero, or PCRE2's error. */
static int compile_into(VM *vm, Program *program, Value text) {
    const Pcre *pcre = &program->pcre;
    ByteSpan source;
    if (!read_units(vm, program, text, &source))
        return PCRE2_ERROR_CALLOUT;
    uint32_t options =
        PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_BACKSLASH_C | (program->is_text ? PCRE2_UTF : PCRE2_NEVER_UTF);
    int error = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE offset;
    pcre2_general_context *memory = pcre->pcre2_general_context_create(library_allocate, library_free, &vm->allocator);
    pcre2_compile_context *context = memory ? pcre->pcre2_compile_context_create(memory) : NULL;
    if (context) {
        pcre->pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
        program->code = pcre->pcre2_compile((PCRE2_SPTR)source.bytes, source.length, options, &error, &offset, context);
    }
    if (program->code && (program->context = pcre->pcre2_match_context_create(memory))) {
        pcre->pcre2_set_callout(program->context, on_callout, program);
        program->match = pcre->pcre2_match_data_create_from_pattern(program->code, memory);
    }
    pcre->pcre2_compile_context_free(context);
    pcre->pcre2_general_context_free(memory);
    return program->match ? 0 : program->code ? PCRE2_ERROR_NOMEMORY : error;
}

static bool switch_to_wide(VM *vm, Program *program) {
    Pcre wide;
    program->is_wide = library_load(vm, "libpcre2-32.so.0", (const char *const[]){FUNCTIONS(WIDE_NAME) NULL}, &wide);
    if (program->is_wide)
        program->pcre = wide;
    return program->is_wide;
}

NATIVE(regex_compile) {
    Program *program = object_new(vm, &program_type);
    if (!program)
        return VALUE_EMPTY;
    program->pcre = *(const Pcre *)((Module *)self.object)->state;
    program->describe = program->pcre.pcre2_get_error_message;
    program->vm = vm;
    program->is_text = value_is_str(args[0]);
    program->units = vm_buffer(vm);
    int error = compile_into(vm, program, args[0]);
    if (error == PCRE2_ERROR_PATTERN_TOO_LARGE && switch_to_wide(vm, program))
        error = compile_into(vm, program, args[0]);
    if (!error)
        return value_object(program);
    if (!vm_failed(vm))
        raise_failure(vm, program, error, ValueError);
    object_release(vm, program);
    return VALUE_EMPTY;
}

static bool initialize(VM *vm, Module *module) {
    return library_load(vm, "libpcre2-8.so.0", (const char *const[]){FUNCTIONS(NARROW_NAME) NULL}, module->state);
}

const ModuleSpec regex_module = {
    .name = "_regex",
    .functions = (const NativeSpec[]){{"compile", regex_compile, "source"}, {0}},
    .initialize = initialize,
    .state_size = sizeof(Pcre),
};

#include "cuda/tasks/group_text.h"

#include "cuda/runtime/kernels.h"
#include "cuda/tasks/geometry.h"

#define X(name, ...) #name,
static const char *const formula_names[ELEMENTWISE_COUNT] = {ELEMENTWISE_PRIMITIVES(X)};
#undef X

typedef struct Writer {
    const Group *group;
    Premises premises;
    Passes passes;
    Buffer *text;
} Writer;

void group_find_passes(const Group *group, Passes *passes) {
    const GroupAnalysis *analysis = &passes->analysis;
    group_analyse(group, &passes->analysis);
    passes->storing = -1;
    passes->stores_rows = false;
    for (int i = 0; i < group->step_count; i++) {
        if (group->steps[i].kind != STEP_STORE)
            continue;
        if (analysis->is_uniform[i])
            passes->stores_rows = true;
        else
            passes->storing = larger(passes->storing, analysis->level[i]);
    }
    /* An output may be an input, which must last until the final pass over it. */
    if (passes->storing >= 0)
        passes->storing = larger(passes->storing, passes->analysis.levels - 1);
}

static const char *family_of(Dtype dtype) {
    return dtype == DTYPE_BOOL ? "boolean" : dtype_name(wide_dtype(dtype));
}

static const char *combine_of(const Step *step) {
    if (step->primitive == PRIMITIVE_EXP)
        return "AddExponentials";
    return combine_type(step->primitive == PRIMITIVE_ADD        ? COMBINE_ADD
                        : step->primitive == PRIMITIVE_MULTIPLY ? COMBINE_MULTIPLY
                        : step->primitive == PRIMITIVE_MAXIMUM  ? COMBINE_MAXIMUM
                                                                : COMBINE_MINIMUM);
}

static void write_value(const Writer *writer, int index) {
    buffer_printf(writer->text, "v%d%s", index, writer->passes.analysis.is_uniform[index] ? "" : ".lanes[lane]");
}

static void write_widened(const Writer *writer, int index) {
    bool is_wide = wide_dtype(writer->group->steps[index].dtype) == writer->group->steps[index].dtype;
    buffer_append_text(writer->text, is_wide ? "" : "widen(");
    write_value(writer, index);
    buffer_append_text(writer->text, is_wide ? "" : ")");
}

static void write_formula(const Writer *writer, const Step *step) {
    int count = step_arity(step);
    bool narrows = step->primitive != PRIMITIVE_CAST && wide_dtype(step->dtype) != step->dtype;
    if (narrows)
        buffer_printf(writer->text, "narrow<%s>(", kernel_type(step->dtype));
    if (step->primitive == PRIMITIVE_CAST)
        buffer_printf(writer->text, "cast<%s>(", kernel_type(step->dtype));
    else
        buffer_printf(writer->text, "formula_%s_%s(", formula_names[step->primitive],
                      family_of(writer->group->steps[step->arguments[count - 1]].dtype));
    for (int k = 0; k < count; k++) {
        buffer_append_text(writer->text, k > 0 ? ", " : "");
        write_widened(writer, step->arguments[k]);
    }
    buffer_append_text(writer->text, narrows ? "));\n" : ");\n");
}

static void write_uniform_step(const Writer *writer, int index) {
    const Step *step = &writer->group->steps[index];
    const char *type = kernel_type(step->dtype);
    Buffer *text = writer->text;
    if (step->kind == STEP_STORE) {
        buffer_printf(text, "        element<%s>(a, row, %d) = v%d;\n", type, step->operand, step->arguments[0]);
        return;
    }
    buffer_printf(text, "    const %s v%d = ", type, index);
    if (step->kind == STEP_COMPUTE)
        write_formula(writer, step);
    else if (step->kind == STEP_REDUCE)
        buffer_printf(text, "narrow<%s>(r%d);\n", type, index);
    else if (step->immediate)
        buffer_printf(text, "immediate<%s>(a, %d);\n", type, step->operand);
    else
        buffer_printf(text, "element<%s>(a, row, %d);\n", type, step->operand);
}

static void write_element_step(const Writer *writer, int index) {
    const Step *step = &writer->group->steps[index];
    const char *type = kernel_type(step->dtype);
    bool is_vector = writer->premises.vectors >> step->operand & 1;
    Buffer *text = writer->text;
    if (step->kind == STEP_REDUCE) {
        Dtype wide = wide_dtype(step->dtype);
        bool converts = wide != wide_dtype(writer->group->steps[step->arguments[0]].dtype);
        const char *lane = writer->group->has_columns ? ".lanes[lane]" : "";
        buffer_printf(text, "        EACH_LANE r%d%s = %s::apply(r%d%s, ", index, lane, combine_of(step), index, lane);
        if (converts)
            buffer_printf(text, "cast<%s>(", kernel_type(wide));
        write_widened(writer, step->arguments[0]);
        buffer_append_text(text, converts ? "));\n" : ");\n");
    } else if (step->kind == STEP_LOAD && is_vector) {
        buffer_printf(text, "        const Lanes<%s> v%d = vector<%s>(a, at, %d);\n", type, index, type, step->operand);
    } else if (step->kind == STEP_STORE && !is_vector) {
        buffer_printf(text, "        EACH_LANE element<%s>(a, at, %d, lane) = ", type, step->operand);
        write_value(writer, step->arguments[0]);
        buffer_append_text(text, ";\n");
    } else {
        buffer_printf(text, "        Lanes<%s> v%d;\n        EACH_LANE v%d.lanes[lane] = ", type, index, index);
        if (step->kind == STEP_COMPUTE) {
            write_formula(writer, step);
        } else if (step->kind == STEP_LOAD) {
            buffer_printf(text, "element<%s>(a, at, %d, lane);\n", type, step->operand);
        } else {
            write_value(writer, step->arguments[0]);
            buffer_printf(text, ";\n        vector<%s>(a, at, %d) = v%d;\n", type, step->operand, index);
        }
    }
}

static bool reduces_in(const Writer *writer, int index, int pass) {
    return writer->group->steps[index].kind == STEP_REDUCE && writer->passes.analysis.level[index] == pass + 1;
}

/* Writes what `pass` does at one point: its reductions, its stores, and all that they need. */
static void write_point(const Writer *writer, int pass) {
    const Group *group = writer->group;
    const Passes *passes = &writer->passes;
    bool needed[GROUP_MAX_STEPS];
    for (int i = 0; i < group->step_count; i++)
        needed[i] = group->steps[i].kind == STEP_STORE && !passes->analysis.is_uniform[i] && pass == passes->storing;
    group_complete_pass(group, &passes->analysis, pass, needed);
    /* Stores go last: the compiler must assume that they change the inputs, and would not start a later load early. */
    for (int stores = 0; stores < 2; stores++)
        for (int i = 0; i < group->step_count; i++)
            if (needed[i] && (group->steps[i].kind == STEP_STORE) == stores)
                write_element_step(writer, i);
}

/* Writes the values of whole rows that are first known as `pass` starts. */
static void write_uniform_steps(const Writer *writer, int pass) {
    for (int i = 0; i < writer->group->step_count; i++)
        if (writer->passes.analysis.is_uniform[i] && writer->passes.analysis.level[i] == pass &&
            writer->group->steps[i].kind != STEP_STORE)
            write_uniform_step(writer, i);
}

static void write_pass(const Writer *writer, int pass, int *slot) {
    const Group *group = writer->group;
    Buffer *text = writer->text;
    for (int i = 0; i < group->step_count; i++)
        if (reduces_in(writer, i, pass))
            buffer_printf(text, "    auto r%d = %s::identity<%s>();\n", i, combine_of(&group->steps[i]),
                          kernel_type(wide_dtype(group->steps[i].dtype)));
    buffer_printf(text,
                  "    if (runs_pass(teams, %d)) %s FOR_EACH_IN_ROW(point, teams, member) {\n"
                  "        const At at = locate_in_row(a, row, point);\n",
                  pass, writer->premises.long_rows && pass != writer->passes.storing ? "UNROLL_BY_FOUR" : "NO_UNROLL");
    write_point(writer, pass);
    buffer_append_text(text, "    }\n");
    for (int i = 0; i < group->step_count; i++)
        if (reduces_in(writer, i, pass))
            buffer_printf(text, "    r%d = combine_row<%s>(teams, member, r%d, %d, %d);\n", i,
                          combine_of(&group->steps[i]), i, pass, (*slot)++);
    buffer_printf(text, "    if (ends_after_pass(teams, %d))\n        return;\n", pass);
}

static void write_rows(const Writer *writer) {
    const Passes *passes = &writer->passes;
    buffer_append_text(writer->text, "    const Teams &teams = a.header.teams;\n"
                                     "    const Member member = member_of(teams);\n"
                                     "    const At row = locate_row(a, member.row);\n");
    for (int pass = 0, slot = 0; pass <= passes->analysis.levels; pass++) {
        write_uniform_steps(writer, pass);
        if (pass < passes->analysis.levels || pass == passes->storing)
            write_pass(writer, pass, &slot);
    }
    if (!passes->stores_rows)
        return;
    buffer_append_text(writer->text, "    if (member.active && member.number == 0) {\n");
    for (int i = 0; i < writer->group->step_count; i++)
        if (passes->analysis.is_uniform[i] && writer->group->steps[i].kind == STEP_STORE)
            write_uniform_step(writer, i);
    buffer_append_text(writer->text, "    }\n");
}

static void write_columns(const Writer *writer) {
    const Group *group = writer->group;
    Buffer *text = writer->text;
    buffer_append_text(text, "    const Teams &teams = a.header.teams;\n"
                             "    const Member member = member_of(teams);\n");
    write_uniform_steps(writer, 0);
    for (int i = 0; i < group->step_count; i++) {
        const char *wide = kernel_type(wide_dtype(group->steps[i].dtype));
        if (group->steps[i].kind == STEP_REDUCE)
            buffer_printf(text, "    Lanes<%s> r%d;\n    EACH_LANE r%d.lanes[lane] = %s::identity<%s>();\n", wide, i, i,
                          combine_of(&group->steps[i]), wide);
    }
    buffer_append_text(text, "    NO_UNROLL FOR_EACH_IN_ROW(depth, teams, member) {\n"
                             "        const At at = locate_point(a, depth * teams.rows + member.row);\n");
    write_point(writer, 0);
    buffer_append_text(text, "    }\n");
    int slot = 0;
    for (const Step *step = group->steps; step < group->steps + group->step_count; step++)
        if (step->kind == STEP_STORE && step->per_row)
            buffer_printf(text, "    finish_columns<%s, %s>(a, member, r%d, %d, %d);\n",
                          combine_of(&group->steps[step->arguments[0]]), kernel_type(step->dtype), step->arguments[0],
                          slot++, step->operand);
}

static void write_elementwise(const Writer *writer) {
    write_uniform_steps(writer, 0);
    buffer_append_text(writer->text, "    FOR_EACH(point, a.header.teams.rows) {\n"
                                     "        const At at = locate_point(a, point);\n");
    write_point(writer, 0);
    buffer_append_text(writer->text, "    }\n");
}

static Writer start_writing(const Group *group, Premises premises, int64_t axes, Buffer *text) {
    Writer writer = {.group = group, .premises = premises, .text = text};
    group_find_passes(group, &writer.passes);
    buffer_printf(text,
                  "constexpr int OPERANDS = %d, LANES = %d, STRAIGHT_ROWS = %d, AXES = %d;\n"
                  "#include \"cuda/kernels/group.cuh\"\n%s",
                  group->input_count + group->output_count, premises.lanes, premises.straight_rows, (int)axes,
                  group->has_columns ? "#include \"cuda/kernels/columns.cuh\"\n" : "");
    return writer;
}

static void write_body(const Writer *writer) {
    if (writer->group->has_rows)
        write_rows(writer);
    else if (writer->group->has_columns)
        write_columns(writer);
    else
        write_elementwise(writer);
    buffer_append_text(writer->text, "}\n");
}

void group_write_text(const Group *group, Premises premises, Buffer *text) {
    buffer_printf(text, "%s#include \"cuda/kernels/%s.cuh\"\n", premises.long_index ? LONG_INDEX_TEXT : "",
                  group->has_rows || group->has_columns ? "combine" : "prelude");
    const Writer writer = start_writing(group, premises, SPACE_AXES, text);
    buffer_append_text(text, "KERNEL(" GROUP_KERNEL_NAME ", GroupArguments) {\n");
    write_body(&writer);
}

void group_write_batch(const Group *group, Premises premises, int capacity, Buffer *text) {
    buffer_append_text(text, LONG_INDEX_TEXT "#include \"cuda/kernels/prelude.cuh\"\n");
    const Writer writer = start_writing(group, premises, 1, text);
    int transfers = 0;
    for (int i = 0; i < group->step_count; i++)
        transfers += step_is_transfer(&group->steps[i]);
    buffer_printf(text,
                  "constexpr int TRANSFERS = %d, ITEMS = %d;\n#include \"cuda/kernels/batch.cuh\"\n"
                  "DEVICE void run(const GroupArguments &a, const Item &item) {\n    At start = {};\n",
                  transfers, capacity);
    for (int i = 0, transfer = 0; i < group->step_count; i++)
        if (step_is_transfer(&group->steps[i]))
            buffer_printf(text, "    start.offsets[%d] = item.offsets[%d];\n", group->steps[i].operand, transfer++);
    write_uniform_steps(&writer, 0);
    buffer_append_text(text, "    NO_UNROLL FOR_EACH_IN_ITEM(point, item.share) {\n"
                             "        const At at = locate(start, a.axes, 1, point * LANES);\n");
    write_point(&writer, 0);
    buffer_append_text(text, "    }\n}\nKERNEL(" GROUP_KERNEL_NAME
                             ", BatchArguments) {\n    run(a.first, find_item(a));\n}\n");
}

void group_write_chain(const Link *links, int count, Buffer *text) {
    buffer_append_text(text, "#include \"cuda/kernels/combine.cuh\"\n");
    for (int i = 0; i < count; i++) {
        buffer_printf(text, "namespace link%d {\n", i);
        const Writer writer = start_writing(links[i].group, links[i].premises, links[i].rank, text);
        buffer_append_text(text, "DEVICE void run(const GroupArguments &a) {\n");
        write_body(&writer);
        buffer_append_text(text, "}\n");
    }
    buffer_append_text(text, "struct ChainArguments {\n");
    for (int i = 0; i < count; i++)
        buffer_printf(text, "    link%d::GroupArguments of%d;\n", i, i);
    buffer_append_text(text, "};\nKERNEL(" GROUP_KERNEL_NAME ", ChainArguments) {\n");
    for (int i = 0; i < count; i++)
        buffer_printf(text, "%s    link%d::run(a.of%d);\n", i > 0 ? "    __syncthreads();\n" : "", i, i);
    buffer_append_text(text, "}\n");
}

/* What surrounds the kernels: transfers, errors, replay and NCCL. */
#include "tests/gpu/compare/compare.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void compare_launch(void) {
    Shape shape = SHAPE(5);
    compare_task(PRIMITIVE_IOTA, &shape, 0, sample(DTYPE_INT64, shape, WHOLE), 0, NULL);
}

/* Sizes on both sides of those at which the pinned buffer changes halves, with all uploads before any download. */
void compare_transfers(void) {
    static const int64_t sizes[] = {1, 300, 3 << 20, 4 << 20, 77, (4 << 20) + 1, 8 << 20, (13 << 20) + 5};
    Sample samples[COUNT_OF(sizes)];
    void *copies[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        samples[i] = (Sample){.dtype = DTYPE_UINT8, .memory = temporary_memory(sizes[i]), .size = sizes[i]};
        for (int64_t byte = 0; byte < sizes[i]; byte += 97)
            samples[i].memory[byte] = (char)random_below(256);
        copies[i] = device_copy(&samples[i]);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        expect_same(&samples[i], copies[i], 0, "a round trip");
        gpu->deallocate(gpu, copies[i], sizes[i]);
    }
}

static void check_bad_index(Primitive primitive, int64_t length, int64_t bad) {
    Sample table = sample(DTYPE_FLOAT32, SHAPE(5), WHOLE), values = sample(DTYPE_FLOAT32, SHAPE(length), WHOLE);
    Sample index = indices(DTYPE_INT64, SHAPE(length), 5);
    ((int64_t *)index.memory)[length - 1] = bad;
    Operand inputs[] = {operand_at(&table, device_copy(&table)), operand_at(&index, device_copy(&index)),
                        operand_at(&values, device_copy(&values))};
    bool gathers = primitive == PRIMITIVE_GATHER;
    Task task = {primitive, gathers ? 2 : 3, inputs, inputs[gathers ? 2 : 0], &(AxisAttributes){0}, .site = 1234};
    bool ran = gpu->run(gpu, &task);
    task.site = 5678;
    EXPECT(!(ran && gpu->run(gpu, &task) && (gathers ? gpu->check : gpu->synchronize)(gpu)));
    Error expected;
    refuse_index(&expected, bad, 0, 5);
    EXPECT(host.error->kind == ERROR_INDEX && host.error->site == 1234 &&
           strcmp(host.error->message, expected.message) == 0);
    EXPECT(gpu->synchronize(gpu));
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        gpu->deallocate(gpu, inputs[i].address, 0);
}

/* A plan of a few kernels around a matmul: y = (x * scale) @ w, doubled twice, times scale. */
typedef struct Plan {
    Sample x, w, scale, scaled, y;
    void *memo;
} Plan;

static bool run_plan(Device *device, Plan *plan, void *const memory[4]) {
    Operand x = operand_at(&plan->x, memory[0]), w = operand_at(&plan->w, memory[1]);
    Operand scaled = operand_at(&plan->scaled, memory[2]), y = operand_at(&plan->y, memory[3]);
    const Task tasks[] = {
        {PRIMITIVE_MULTIPLY, 2, (Operand[]){x, operand_at(&plan->scale, plan->scale.memory)}, scaled, .site = 0},
        {PRIMITIVE_MATMUL, 2, (Operand[]){scaled, w}, y, .site = 0},
        {PRIMITIVE_ADD, 2, (Operand[]){y, y}, y, .site = 0},
        {PRIMITIVE_ADD, 2, (Operand[]){y, y}, y, .site = 0},
        {PRIMITIVE_MULTIPLY, 2, (Operand[]){y, operand_at(&plan->scale, plan->scale.memory)}, y, .site = 0},
    };
    if (device->begin_plan && !device->begin_plan(device, &plan->memo))
        return false;
    bool ran = true;
    for (size_t i = 0; ran && i < COUNT_OF(tasks); i++)
        ran = device->run(device, &tasks[i]);
    return (!device->end_plan || device->end_plan(device, &plan->memo)) && ran;
}

static Plan make_plan(void *memory[4], int64_t rows) {
    Plan plan = {sample(DTYPE_FLOAT32, SHAPE(rows, 8), WHOLE),    sample(DTYPE_FLOAT32, SHAPE(8, 8), WHOLE),
                 immediate(DTYPE_FLOAT32, SHAPE(rows, 8), SIGNS), sample(DTYPE_FLOAT32, SHAPE(rows, 8), WHOLE),
                 sample(DTYPE_FLOAT32, SHAPE(rows, 8), WHOLE),    NULL};
    memory[0] = device_copy(&plan.x);
    memory[1] = device_copy(&plan.w);
    memory[2] = device_copy(&plan.scaled);
    memory[3] = device_copy(&plan.y);
    return plan;
}

static void free_plan(Plan *plan, void *memory[4]) {
    gpu->forget(gpu, plan->memo);
    for (int i = 0; i < 4; i++)
        gpu->deallocate(gpu, memory[i], 0);
}

static void expect_plan_result(Plan *plan, void *memory[4]) {
    EXPECT(run_plan(cpu, plan, (void *[]){plan->x.memory, plan->w.memory, plan->scaled.memory, plan->y.memory}));
    expect_same(&plan->y, memory[3], 0, "a plan");
}

static void compare_plan(Plan *plan, void *memory[4]) {
    EXPECT(run_plan(gpu, plan, memory));
    expect_plan_result(plan, memory);
}

/* Each of the host's allocations fails in turn, from loading a kernel to making a chain and capturing a graph. */
static void fail_each_allocation(void) {
    void *memory[4];
    Plan plan = make_plan(memory, 100);
    Allocator *allocator = host.allocator;
    for (int run = 0; run < 4; run++) {
        bool ran = false;
        for (uint64_t nth = 1; !ran && nth < 1000; nth++) {
            allocator_fail_at(allocator, nth, true);
            ran = run_plan(gpu, &plan, memory);
            allocator_fail_at(allocator, 0, false);
            if (!ran && !EXPECT(host.error->kind == ERROR_MEMORY))
                break;
        }
        expect_plan_result(&plan, memory);
    }
    free_plan(&plan, memory);
}

/* The driver's own functions, as a host would call them. Its handles are pointers, and its statuses and enums ints. */
#define HOSTS_DRIVER(name, types, ...) (((int(*) types)dlsym(driver, #name))(__VA_ARGS__) == 0)

/* A host that is capturing a CUDA Graph of its own may call us, and its capture must survive that. */
static void work_during_a_hosts_capture(void) {
    enum { NON_BLOCKING = 1, GLOBAL_MODE = 0 };
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY), *context = NULL, *stream = NULL, *graph = NULL;
    if (!EXPECT(driver && HOSTS_DRIVER(cuDevicePrimaryCtxRetain, (void **, int), &context, gpu->number) &&
                HOSTS_DRIVER(cuCtxPushCurrent_v2, (void *), context) &&
                HOSTS_DRIVER(cuStreamCreate, (void **, unsigned), &stream, NON_BLOCKING) &&
                HOSTS_DRIVER(cuStreamBeginCapture_v2, (void *, int), stream, GLOBAL_MODE)))
        return;
    void *memory[4];
    Plan plan = make_plan(memory, 300);
    for (int run = 0; run < 3; run++)
        compare_plan(&plan, memory);
    free_plan(&plan, memory);
    EXPECT(HOSTS_DRIVER(cuStreamEndCapture, (void *, void **), stream, &graph) &&
           HOSTS_DRIVER(cuGraphDestroy, (void *), graph));
    EXPECT(HOSTS_DRIVER(cuStreamDestroy_v2, (void *), stream) &&
           HOSTS_DRIVER(cuCtxPopCurrent_v2, (void **), &context) &&
           HOSTS_DRIVER(cuDevicePrimaryCtxRelease_v2, (int), gpu->number));
}

void compare_faults(void) {
    check_bad_index(PRIMITIVE_GATHER, 300, 5);
    check_bad_index(PRIMITIVE_SCATTER, 3, -6);
    check_bad_index(PRIMITIVE_SCATTER, 300, INT64_MIN);
    EXPECT(!gpu->allocate(gpu, (size_t)1 << 50) && host.error->kind == ERROR_MEMORY);
    compare_launch();
    fail_each_allocation();
    work_during_a_hosts_capture();
}

void compare_replay(void) {
    reopen_gpu("joins"); /* A chain would leave too few launches for a graph. */
    const char *disabled = getenv("TENSORC_CUDA_DISABLE");
    bool replays = (!disabled || !*disabled) && !getenv("TENSORC_EMULATOR_SPOIL_CAPTURE");
    void *memory[4];
    Plan plan = make_plan(memory, 300);
    uint64_t launches = counter("cuda_graph_launches"), updates = counter("cuda_graph_updates");
    uint64_t refusals = counter("cuda_graph_refusals");
    for (int run = 0; run < 5; run++)
        compare_plan(&plan, memory);
    EXPECT(!replays || (counter("cuda_graph_launches") == launches + 4 && counter("cuda_graph_updates") == updates));

    /* A new scalar and a new input are patched in. */
    *(float *)plan.scale.memory = 3;
    plan.x = sample(DTYPE_FLOAT32, plan.x.layout.shape, WHOLE);
    void *old = memory[0];
    memory[0] = device_copy(&plan.x);
    gpu->deallocate(gpu, old, 0);
    compare_plan(&plan, memory);
    EXPECT(!replays ||
           (counter("cuda_graph_launches") == launches + 5 && counter("cuda_graph_updates") == updates + 2));

    /* After 8 of these 12 new sizes, the matmul is taken out of the graph. Queued runs keep their own arguments. */
    for (int64_t rows = 200; rows > 80; rows -= 10) {
        Sample *resized[] = {&plan.x, &plan.scale, &plan.scaled, &plan.y};
        for (size_t i = 0; i < COUNT_OF(resized); i++)
            resized[i]->layout.shape.sizes[0] = rows;
        *(float *)plan.scale.memory = (float)rows;
        EXPECT(run_plan(gpu, &plan, memory));
        EXPECT(run_plan(cpu, &plan, (void *[]){plan.x.memory, plan.w.memory, plan.scaled.memory, plan.y.memory}));
    }
    expect_plan_result(&plan, memory);
    EXPECT(!replays ||
           (counter("cuda_graph_launches") == launches + 5 + 12 - 8 && counter("cuda_graph_refusals") == refusals));
    free_plan(&plan, memory);
}

/* A process group of one needs no MPI and no second GPU, and still makes every call. NCCL may be absent. */
void compare_nccl(void) {
    JoinToken token;
    if (!gpu->new_token(gpu, &token)) {
        EXPECT(strstr(host.error->message, "needs NCCL"));
        printf("skipped: %s\n", host.error->message);
        return;
    }
    void *process_group = gpu->join_process_group(gpu, &token, 0, 1);
    if (!EXPECT(process_group))
        return;
    FOR_EACH_DTYPE(dtype) {
        if (dtype == DTYPE_BOOL || dtype_size(dtype) == 2 || dtype_is_complex(dtype))
            continue;
        for (CollectiveKind kind = COLLECTIVE_ALL_REDUCE; kind <= COLLECTIVE_BROADCAST; kind++) {
            Sample sent = sample(dtype, SHAPE(300), ORDINARY), stale = sample(dtype, SHAPE(300), WHOLE);
            void *input = device_copy(&sent), *output = device_copy(&stale);
            EXPECT(gpu->run_collective(gpu, process_group,
                                       &(Collective){kind, COMBINE_ADD, dtype, 0, 300, input, output}));
            expect_same(&sent, output, 0, "a collective");
            gpu->deallocate(gpu, input, 0);
            gpu->deallocate(gpu, output, 0);
        }
    }
}

/* Has the real cuDNN plan graphs for a described GPU, which needs none, and read each plan back from its text.
 * The graphs are those in the keys of a disk cache that the emulator's runs have filled.
 * usage: gpu-plan [--all] DEVICE.json CACHE_FILE...      without --all, it plans one graph of each kind */
#include "cuda/cudnn/planner.h"
#include "cuda/runtime/hash.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_KINDS = 4096, LARGEST_FILE = 1 << 16 };

static size_t read_file(const char *path, char contents[LARGEST_FILE]) {
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(contents, 1, LARGEST_FILE - 1, file) : 0;
    if (file)
        fclose(file);
    contents[size] = '\0';
    return size;
}

/* False for an entry that is not a plan. */
static bool read_graph(const char *path, DnnGraph *graph) {
    static const char marker[] = "plan of graph ";
    static char contents[LARGEST_FILE];
    const char *digits = memmem(contents, read_file(path, contents), marker, strlen(marker));
    if (!digits)
        return false;
    digits += strlen(marker);
    memset(graph, 0, sizeof *graph);
    for (size_t i = 0; i < dnn_graph_size(graph); i++)
        ((uint8_t *)graph)[i] = strtoul((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
    return true;
}

/* Its operations, types and banned notes, and for a convolution its rank, its layout and whether it has groups. */
static uint64_t kind_of(const DnnGraph *graph) {
    uint64_t hash = hash_more(graph->banned_notes, graph->operations, sizeof graph->operations);
    for (int i = 0; i < graph->tensor_count; i++)
        hash = hash_word(hash, graph->tensors[i].type);
    const DnnTensor *image = &graph->tensors[0], *weight = &graph->tensors[1];
    const bool traits[] = {image->rank == 4, image->strides[1] == 1, image->sizes[1] == weight->sizes[1]};
    return graph->operation_count == 1 ? hash_more(hash, traits, sizeof traits) : hash;
}

static bool is_new_kind(const DnnGraph *graph) {
    static uint64_t kinds[MOST_KINDS];
    uint64_t kind = kind_of(graph), *known = kinds;
    while (*known && *known != kind && known < kinds + MOST_KINDS - 1)
        known++;
    bool is_new = *known != kind;
    *known = kind;
    return is_new;
}

static void print_graph(const DnnGraph *graph) {
    printf("%d operations, the first of kind %d, without notes %#x, on", graph->operation_count,
           graph->operations[0].kind, graph->banned_notes);
    for (const DnnTensor *x = graph->tensors; x < graph->tensors + graph->tensor_count; x++)
        for (int axis = 0; x->storage == DNN_IN_MEMORY && axis < x->rank; axis++)
            printf("%s%ld:%ld", axis ? "," : " ", x->sizes[axis], x->strides[axis]);
    putchar('\n');
}

/* NULL, or what went wrong. */
static const char *plan_graph(const Planner *planner, const DnnGraph *graph, Allocator *allocator) {
    DnnDescriptor plan = planner_choose(planner, graph, (PlanLimits){INT64_MAX - 1, true});
    if (!plan)
        return "cuDNN has no engine for";
    Buffer text = {.allocator = allocator};
    DnnDescriptor copy = planner_write(planner, plan, &text) ? planner_read(planner, &text) : NULL;
    bool is_same = copy && planner_workspace(planner, copy) == planner_workspace(planner, plan);
    if (copy)
        planner->library.cudnnBackendDestroyDescriptor(copy);
    planner->library.cudnnBackendDestroyDescriptor(plan);
    buffer_free(&text);
    return is_same ? NULL : "the plan does not come back from its text for";
}

static bool describe_device(Planner *planner, const char *path) {
    static char text[LARGEST_FILE];
    const CudnnLibrary *library = &planner->library;
    return library->cudnnBackendCreateDescriptor(DNN_BACKEND_DEVICEPROP_DESCRIPTOR, &planner->described_device) == 0 &&
           library->cudnnBackendSetAttribute(planner->described_device, DNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                             DNN_TYPE_CHAR, (int64_t)read_file(path, text), text) == 0 &&
           library->cudnnBackendFinalize(planner->described_device) == 0;
}

int main(int count, char **arguments) {
    Planner planner = {0};
    Nvrtc nvrtc;
    Error error;
    bool takes_all = count > 1 && strcmp(arguments[1], "--all") == 0;
    int device = 1 + takes_all, planned = 0, failed = 0;
    if (!nvrtc_load(&nvrtc, CUDA_VERSION, &error) || !cudnn_load(&planner.library) ||
        planner.library.cudnnGetVersion() < OLDEST_CUDNN) {
        puts("Skipped planning by the real cuDNN: 9.12 or later was not found.");
        return EXIT_SUCCESS;
    }
    if (device >= count || !describe_device(&planner, arguments[device])) {
        puts("FAILED to describe the device to cuDNN");
        return EXIT_FAILURE;
    }
    Allocator allocator;
    allocator_init(&allocator, false);
    for (int i = device + 1; i < count; i++) {
        DnnGraph graph;
        if (!read_graph(arguments[i], &graph) || !(takes_all || is_new_kind(&graph)))
            continue;
        const char *fault = plan_graph(&planner, &graph, &allocator);
        *(fault ? &failed : &planned) += 1;
        if (fault || getenv("VERBOSE")) {
            printf("%s %s ", fault ? "FAILED:" : "planned", fault ?: "");
            print_graph(&graph);
        }
    }
    allocator_finish(&allocator);
    printf("cuDNN %zu planned %d of %d graphs, with no GPU\n", planner.library.cudnnGetVersion(), planned,
           planned + failed);
    return planned > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

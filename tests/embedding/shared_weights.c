/* Eight VMs run one Cell on one mapped checkpoint. Prints the memory that they add to the process, over the size of the
 * weights; then one of them trains. usage: shared_weights FILE.safetensors WIDTH */
#include <stdio.h>
#include <stdlib.h>
#include <tensorc.h>

enum { VM_COUNT = 8, LAYERS = 8 };

static const char model[] =
    "import sys, mindspore as ms\n"
    "from mindspore import nn, ops\n"
    "def load(path, width):\n"
    "    global net, x\n"
    "    net = nn.SequentialCell([nn.Dense(width, width, activation='tanh') for _ in range(8)])\n"
    "    x = ops.ones((16, width))\n"
    "    ms.load_checkpoint(path, net, mmap=True)\n"
    "def score():\n"
    "    return [float(run(x).sum()) for run in [net, ms.jit(net.construct)] * 3][-1]\n";

static const char saving[] = "net = nn.SequentialCell([nn.Dense(*[int(sys.argv[1])] * 2) for _ in range(8)])\n"
                             "ms.save_checkpoint(net, sys.argv[0])\n";
static const char loading[] = "load(sys.argv[0], int(sys.argv[1]))";
static const char training[] = "weights = net.trainable_params()\n"
                               "nn.SGD(weights, 0.1)(ms.grad(lambda: net(x).sum(), None, weights)())\n";

static void check(tc_vm *vm, int failed) {
    if (failed) {
        fputs(tc_error_traceback(vm), stderr);
        exit(1);
    }
}

static tc_vm *open_model(char **argv) {
    tc_vm *vm = NULL;
    int failed = tc_open(&vm) || tc_configure(vm, TC_OPTION_FILES, 1) || tc_add_argument(vm, argv[1]) ||
                 tc_add_argument(vm, argv[2]) || tc_run(vm, model);
    check(vm, failed);
    return vm;
}

static double score(tc_vm *vm) {
    tc_value value;
    double number = 0;
    check(vm, tc_evaluate(vm, "score()", &value) || tc_to_float(vm, value, &number));
    return number;
}

/* A page counts once, however often it is mapped. The resident size would count it for each VM. */
static double proportional_bytes(void) {
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[256];
    double kibibytes = 0;
    while (file && fgets(line, sizeof line, file) && sscanf(line, "Pss: %lf", &kibibytes) != 1)
        continue;
    if (file)
        fclose(file);
    return kibibytes * 1024;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    tc_vm *vms[VM_COUNT], *saver = open_model(argv);
    check(saver, tc_run(saver, saving));
    tc_close(saver);

    double before = proportional_bytes(), width = atof(argv[2]), first = 0;
    for (int i = 0; i < VM_COUNT; i++) {
        vms[i] = open_model(argv);
        check(vms[i], tc_run(vms[i], loading));
        first = score(vms[i]);
    }
    printf("%.3f\n", (proportional_bytes() - before) / (LAYERS * (width + 1) * width * sizeof(float)));

    check(vms[0], tc_run(vms[0], training));
    check(vms[1], tc_run(vms[1], loading));
    for (int i = 0; i < VM_COUNT; i++)
        putchar(score(vms[i]) == first ? '=' : '!');
    for (int i = 0; i < VM_COUNT; i++)
        if (tc_close(vms[i]) != TC_OK)
            return 1;
    return 0;
}

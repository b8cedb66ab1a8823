/* Runs hostile scripts under limits, and carries on. cc sandbox.c $(pkg-config --cflags --libs tensorc) -pthread */
#include <pthread.h>
#include <stdio.h>
#include <tensorc.h>
#include <time.h>

static const char *const scripts[] = {
    "while True: pass",
    "while True:\n"
    "    try:\n"
    "        while True: pass\n"
    "    except BaseException: pass",
    "hoard = []\n"
    "while True: hoard.append('x' * 100000)",
    "import mindspore as ms\n"
    "ms.ops.rand(100000, 100000).sum().item()",
    "def deeper(): deeper()\n"
    "deeper()",
    "open('sandbox.c').read()",
    "import sys\n"
    "sys.exit(3)",
    "import time\n"
    "time.sleep(1000)",
};

/* Steps differ in length, so for a deadline by the clock another thread interrupts. */
static void *watch(void *vm) {
    for (;;) {
        nanosleep(&(struct timespec){.tv_sec = 2}, NULL);
        tc_interrupt(vm);
    }
    return NULL;
}

static const char *describe(tc_vm *vm, tc_status status) {
    switch (status) {
    case TC_OK: return "finished";
    case TC_NO_MEMORY: return "out of memory";
    case TC_OUT_OF_STEPS: return "out of steps";
    case TC_INTERRUPTED: return "interrupted";
    default: return tc_error_kind(vm);
    }
}

int main(void) {
    tc_vm *vm;
    if (tc_open(&vm) != TC_OK)
        return 1;
    tc_configure(vm, TC_OPTION_MEMORY_LIMIT, 32 << 20);
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        pthread_t watchdog;
        if (pthread_create(&watchdog, NULL, watch, vm) != 0)
            return 1;
        tc_configure(vm, TC_OPTION_STEP_BUDGET, 5000000);
        printf("script %zu: %s\n", i, describe(vm, tc_run(vm, scripts[i])));
        pthread_cancel(watchdog);
        pthread_join(watchdog, NULL);
        tc_set_global(vm, "hoard", TC_NONE); /* What a script leaves in its globals still counts against the limit. */
    }

    tc_value answer;
    int64_t number = 0;
    tc_configure(vm, TC_OPTION_STEP_BUDGET, 1000000);
    if (tc_evaluate(vm, "6 * 7", &answer) == TC_OK && tc_to_int(vm, answer, &number) == TC_OK)
        printf("the VM still says %d\n", (int)number);
    return tc_close(vm) != TC_OK || number != 42;
}

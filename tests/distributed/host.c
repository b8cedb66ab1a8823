/* A host in which several VMs join the job at once, and whose signals must stay its own. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <tensorc.h>

enum { VM_COUNT = 4, SIGNAL_COUNT = 32 };

static pthread_barrier_t ready;

static void *work(void *status) {
    tc_vm *vm;
    tc_status outcome = tc_open(&vm) || tc_configure(vm, TC_OPTION_FILES, 1) ||
                        tc_configure(vm, TC_OPTION_ENVIRONMENT, 1) ||
                        tc_run(vm, "from mindspore import Tensor, communication, ops");
    pthread_barrier_wait(&ready);
    outcome = outcome || tc_run(vm, "communication.init()\n"
                                    "for i in range(200): assert ops.AllReduce()(Tensor(i)).item() == i");
    if (outcome)
        fputs(tc_error_traceback(vm), stderr);
    *(int *)status = outcome || tc_close(vm);
    return NULL;
}

int main(void) {
    struct sigaction before[SIGNAL_COUNT] = {0};
    for (int number = 1; number < SIGNAL_COUNT; number++)
        sigaction(number, NULL, &before[number]);

    pthread_t threads[VM_COUNT];
    int statuses[VM_COUNT], failures = 0;
    pthread_barrier_init(&ready, NULL, VM_COUNT);
    for (int i = 0; i < VM_COUNT; i++)
        if (pthread_create(&threads[i], NULL, work, &statuses[i]) != 0)
            return 1;
    for (int i = 0; i < VM_COUNT; i++)
        failures += pthread_join(threads[i], NULL) != 0 || statuses[i] != 0;

    for (int number = 1; number < SIGNAL_COUNT; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        if (now.sa_handler != before[number].sa_handler)
            failures += fprintf(stderr, "signal %d has a new handler\n", number) > 0;
    }
    return failures != 0;
}

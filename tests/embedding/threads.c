/* Eight VMs train on eight threads, and must all get the same answer; then the main thread interrupts them. */
#include <pthread.h>
#include <stdio.h>
#include <tensorc.h>

enum { VM_COUNT = 8 };

static const char training[] =
    "import json, random, re, mindspore as ms, numpy as np\n"
    "from mindspore import nn\n"
    "ms.set_seed(3)\n"
    "random.seed(3)\n"
    "net = nn.SequentialCell([nn.Dense(4, 16), nn.Tanh(), nn.Dense(16, 1)])\n"
    "optimizer = nn.Adam(net.trainable_params(), 0.01)\n"
    "x = ms.Tensor(np.random.randn(32, 4), ms.float32)\n"
    "gradient = ms.value_and_grad(lambda: ((net(x) - x[:, :1]) ** 2).mean(), None, optimizer.parameters)\n"
    "def step():\n"
    "    loss, gradients = gradient()\n"
    "    optimizer(gradients)\n"
    "    return loss\n"
    "losses = [float(run()) for run in [step, ms.jit(step)] * 20]\n"
    "assert losses[-1] < losses[0] / 2\n"
    "answer = float(re.sub('[][]', '', json.dumps(losses[-1:]))) + random.random() + 7**99 % 2\n"
    "answer += float(sum(np.linalg.svd(np.linalg.inv(a))[0].sum() for a in np.random.randn(4, 120, 120)))\n";

typedef struct Worker {
    pthread_t thread;
    tc_vm *vm;
    double answer;
    tc_status outcome;
    int has_finished;
} Worker;

static pthread_barrier_t trained;

static void *work(void *context) {
    Worker *worker = context;
    tc_value answer;
    if (tc_open(&worker->vm) || tc_run(worker->vm, training) || tc_get_global(worker->vm, "answer", &answer) ||
        tc_to_float(worker->vm, answer, &worker->answer))
        fputs(tc_error_traceback(worker->vm), stderr);
    pthread_barrier_wait(&trained);
    worker->outcome = tc_run(worker->vm, "while True: step()");
    __atomic_store_n(&worker->has_finished, 1, __ATOMIC_RELEASE);
    return NULL;
}

int main(void) {
    Worker workers[VM_COUNT] = {0};
    int good = 0;
    pthread_barrier_init(&trained, NULL, VM_COUNT + 1);
    for (Worker *worker = workers; worker < workers + VM_COUNT; worker++)
        if (pthread_create(&worker->thread, NULL, work, worker) != 0)
            return 1;
    pthread_barrier_wait(&trained);
    for (Worker *worker = workers; worker < workers + VM_COUNT; worker++) {
        for (; !__atomic_load_n(&worker->has_finished, __ATOMIC_ACQUIRE); sched_yield())
            tc_interrupt(worker->vm);
        pthread_join(worker->thread, NULL);
        good += worker->outcome == TC_INTERRUPTED && worker->answer > 0 && worker->answer == workers[0].answer &&
                tc_close(worker->vm) == TC_OK;
    }
    printf("%d of %d VMs agree\n", good, VM_COUNT);
    return good != VM_COUNT;
}

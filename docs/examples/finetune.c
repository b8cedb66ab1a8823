/* Fine-tunes a PyTorch model on the host's own samples, from its source and its weights.
 * cc finetune.c $(pkg-config --cflags --libs tensorc) && ./a.out regressor.pt tuned.pt */
#include <stdio.h>
#include <tensorc.h>

enum { SAMPLES = 32, STEPS = 200 };

/* regressor.py is the model's own source, as PyTorch ran it. */
static const char training[] = "import sys, torch\n"
                               "from regressor import Regressor\n"
                               "net = Regressor()\n"
                               "net.load_state_dict(torch.load(sys.argv[-2]))\n"
                               "optimizer = torch.optim.AdamW(net.parameters(), lr=0.01)\n"
                               "@torch.compile\n"
                               "def step(x, y):\n"
                               "    optimizer.zero_grad()\n"
                               "    loss = torch.nn.functional.mse_loss(net(torch.as_tensor(x)), torch.as_tensor(y))\n"
                               "    loss.backward()\n"
                               "    optimizer.step()\n"
                               "    return loss\n";

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: finetune WEIGHTS.pt TUNED.pt\n", stderr);
        return 2;
    }
    float x[SAMPLES], y[SAMPLES], loss;
    for (int i = 0; i < SAMPLES; i++) {
        x[i] = 2.0f * (float)i / SAMPLES - 1;
        y[i] = x[i] * x[i];
    }
    const int64_t shape[] = {SAMPLES, 1};
    tc_vm *vm;
    tc_value step, batch[2], result;
    int failed = tc_open(&vm) || tc_configure(vm, TC_OPTION_FILES, 1) || tc_add_path(vm, ".") ||
                 tc_add_argument(vm, argv[1]) || tc_add_argument(vm, argv[2]) || tc_run(vm, training) ||
                 tc_get_global(vm, "step", &step) ||
                 tc_wrap_tensor(vm, TC_FLOAT32, 2, shape, NULL, x, NULL, NULL, &batch[0]) ||
                 tc_wrap_tensor(vm, TC_FLOAT32, 2, shape, NULL, y, NULL, NULL, &batch[1]);
    for (int i = 0; i < STEPS && !failed; i++) {
        failed = tc_call(vm, step, batch, 2, &result) || tc_read_tensor(vm, result, TC_FLOAT32, &loss, 1) ||
                 tc_release(vm, result);
        if (!failed && (i == 0 || i == STEPS - 1))
            printf("step %d: loss %.4f\n", i, loss);
    }
    failed = failed || tc_run(vm, "torch.save(net.state_dict(), sys.argv[-1])");
    if (failed)
        fputs(tc_error_traceback(vm), stderr);
    tc_close(vm);
    return failed;
}

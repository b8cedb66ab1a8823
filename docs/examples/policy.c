/* Calls a model on the host's own buffer. cc policy.c $(pkg-config --cflags --libs tensorc) */
#include <stdio.h>
#include <tensorc.h>

int main(void) {
    float observation[32] = {0}, scores[10];
    tc_vm *vm;
    tc_value policy, input, output;
    int failed = tc_open(&vm) || tc_run_file(vm, "policy.tc") || tc_get_global(vm, "policy", &policy) ||
                 tc_wrap_tensor(vm, TC_FLOAT32, 2, (int64_t[]){1, 32}, NULL, observation, NULL, NULL, &input);
    for (int step = 0; step < 3 && !failed; step++) {
        observation[step] = 1; /* The model reads this memory itself: nothing is copied in. */
        failed = tc_call(vm, policy, &input, 1, &output) || tc_read_tensor(vm, output, TC_FLOAT32, scores, 10) ||
                 tc_release(vm, output);
        if (!failed)
            printf("step %d: first score %.4f\n", step, scores[0]);
    }
    if (failed)
        fputs(tc_error_traceback(vm), stderr);
    tc_close(vm);
    return failed;
}

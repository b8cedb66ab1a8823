/* Embeds sentences on several threads, a VM to each, and prints how like the first one each is.
 *
 *     cc minilm.c -pthread $(pkg-config --cflags --libs tensorc) && ./a.out FOLDER SENTENCE... */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorc.h>

enum { THREADS = 4, WIDTH = 384 };

typedef struct Share {
    pthread_t thread;
    const char *folder;
    char **sentences;
    float (*vectors)[WIDTH];
    int first, count, failed;
} Share;

static int embed(tc_vm *vm, tc_value model, const char *sentence, float *vector) {
    tc_value text, result;
    return tc_new_string(vm, sentence, -1, &text) || tc_call(vm, model, &text, 1, &result) ||
           tc_read_tensor(vm, result, TC_FLOAT32, vector, WIDTH) || tc_release(vm, text) || tc_release(vm, result);
}

static void *work(void *argument) {
    Share *share = argument;
    tc_vm *vm;
    tc_value class, folder, model;
    share->failed = tc_open(&vm) || tc_configure(vm, TC_OPTION_FILES, 1) || tc_run_file(vm, "minilm.tc") ||
                    tc_get_global(vm, "MiniLM", &class) || tc_new_string(vm, share->folder, -1, &folder) ||
                    tc_call(vm, class, &folder, 1, &model);
    for (int i = share->first; i < share->count && !share->failed; i += THREADS)
        share->failed = embed(vm, model, share->sentences[i], share->vectors[i]);
    if (share->failed)
        fputs(tc_error_traceback(vm), stderr);
    tc_close(vm);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s FOLDER SENTENCE...\n", argv[0]);
        return 2;
    }
    int count = argc - 2, started = 0;
    float(*vectors)[WIDTH] = calloc(count, sizeof *vectors);
    int failed = !vectors;
    Share shares[THREADS];
    while (!failed && started < THREADS && started < count) {
        shares[started] = (Share){0, argv[1], argv + 2, vectors, started, count, 0};
        failed = pthread_create(&shares[started].thread, NULL, work, &shares[started]) != 0;
        started += !failed;
    }
    for (int i = 0; i < started; i++) {
        pthread_join(shares[i].thread, NULL);
        failed |= shares[i].failed;
    }
    for (int i = 0; i < count && !failed; i++) {
        float cosine = 0;
        for (int j = 0; j < WIDTH; j++)
            cosine += vectors[0][j] * vectors[i][j];
        printf("%7.4f  %s\n", cosine, argv[2 + i]);
    }
    free(vectors);
    return failed;
}

/* Makes OpenBLAS a good guest. Its own allocator shares one table among all threads with no lock, tries for ever when
 * memory is short, and can exit; so the linker sends its calls here (--wrap, in build.mk).
 *
 * Every large BLAS call starts by asking for the packing buffer, which makes that the place to ask whether to stop.
 * LAPACK has no way to be told, so we jump out of it. Nothing is lost by that: all the memory it uses is ours. */
#include "ops/lapack/solvers.h"

#include <setjmp.h>
#include <sys/mman.h>

/* OpenBLAS's BUFFER_SIZE, and its slack. It is address space: only the panels that are packed are ever touched. */
enum { PACKING_BUFFER_SIZE = (128 << 20) + (64 << 10) };

typedef struct Session {
    LapackThread *thread;
    StopQuestion *must_stop;
    void *context;
    jmp_buf way_out;
} Session;

/* Set only while this thread is inside `solve`. */
static _Thread_local Session *session;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names. */
void *__wrap_blas_memory_alloc(int position);
void __wrap_blas_memory_free(void *buffer);
void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size);
void __wrap_xerbla_(const char *routine, const int *argument, size_t length);

/* The routines that we call never hold two buffers at once. */
void *__wrap_blas_memory_alloc(__attribute__((unused)) int position) {
    if (session->must_stop(session->context))
        longjmp(session->way_out, LAPACK_STOPPED);
    if (!session->thread->packing_buffer) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        void *buffer = mmap(NULL, PACKING_BUFFER_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
        if (buffer == MAP_FAILED)
            longjmp(session->way_out, LAPACK_OUT_OF_MEMORY);
        session->thread->packing_buffer = buffer;
    }
    return session->thread->packing_buffer;
}

void __wrap_blas_memory_free(__attribute__((unused)) void *buffer) {}

/* The small GEMM kernels take one block for the length of a call, and do not check it. */
void *__wrap_malloc(size_t size) {
    void *block = __real_malloc(size);
    if (!block && session)
        longjmp(session->way_out, LAPACK_OUT_OF_MEMORY);
    return block;
}

/* A routine refuses an argument, as some do a NaN that an overflow has made. It says so in `info` too. */
void __wrap_xerbla_(__attribute__((unused)) const char *routine, __attribute__((unused)) const int *argument,
                    __attribute__((unused)) size_t length) {}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static LapackOutcome solve(MatrixProblem *problem, LapackThread *thread, StopQuestion *must_stop, void *context) {
    Session own = {.thread = thread, .must_stop = must_stop, .context = context};
    LapackOutcome outcome;
    session = &own;
    switch (setjmp(own.way_out)) {
    case 0: outcome = solve_problem(problem) ? LAPACK_SOLVED : LAPACK_UNSOLVABLE; break;
    case LAPACK_STOPPED: outcome = LAPACK_STOPPED; break;
    default: outcome = LAPACK_OUT_OF_MEMORY;
    }
    session = NULL;
    return outcome;
}

static void release(LapackThread *thread) {
    if (thread->packing_buffer)
        munmap(thread->packing_buffer, PACKING_BUFFER_SIZE);
    thread->packing_buffer = NULL;
}

__attribute__((visibility("default"))) const Lapack tensorc_lapack_1 = {measure_problem, solve, release};

#include "ops/cpu/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    PIECES_PER_THREAD = 8,
    CACHE_LINE = 64,
    STACK_SIZE = 1 << 20,
    SPINS_PER_YIELD = 64,
    /* Waking a thread costs tens of microseconds, so it stays up across the gaps between the kernels of a step. */
    PATIENCE_NANOSECONDS = 300000,
    STALL_NANOSECONDS = 1000000,
    MOST_STALLS = 5,
    LONGEST_REST_NANOSECONDS = 500000000,
};

typedef struct Worker {
    /* The pieces left in this thread's share: the first in the low half, and the end in the high half. */
    _Alignas(CACHE_LINE) _Atomic uint32_t share;
    _Atomic bool asleep, stopping;
    sem_t alarm;
    pthread_t handle;
    Workers *workers;
} Worker;

struct Workers {
    /* The job. It is read only by a thread that holds a piece, and so cannot change under it. */
    RangeBody *body;
    void *context;
    int64_t count;
    int pieces, threads;
    _Atomic int unfinished;

    int64_t resting_until, wary_until; /* See note_stall. */
    int stalls;

    int started; /* The caller counts as one. */
    pid_t process;
    Worker members[MAX_THREADS];
};

static void relax(unsigned spins) {
    /* On a busy machine, the thread that we wait for may need this very core. */
    if (spins % SPINS_PER_YIELD == 0)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static bool share_is_empty(uint32_t share) {
    return (share & 0xffff) == share >> 16;
}

/* An owner takes from the front and others from the back, so that each tends to meet the same data in every job. */
static int take_piece(Worker *owner, bool is_own) {
    uint32_t share = atomic_load(&owner->share);
    while (!share_is_empty(share))
        if (atomic_compare_exchange_weak(&owner->share, &share, is_own ? share + 1 : share - 0x10000))
            return is_own ? (int)(share & 0xffff) : (int)(share >> 16) - 1;
    return -1;
}

static int64_t piece_start(const Workers *workers, int piece) {
    int64_t longer = workers->count % workers->pieces;
    return workers->count / workers->pieces * piece + (piece < longer ? piece : longer);
}

/* A thread leaves a job only after its pieces are counted, and looks for more only while it holds one: so it can never
 * stray into a later job that has no place for it. */
static void work(Workers *workers, int thread) {
    int piece = take_piece(&workers->members[thread], true), owner = thread, done = 0;
    if (piece < 0 && thread != 0)
        return;
    for (int emptied = 0; emptied < workers->threads; piece = take_piece(&workers->members[owner], owner == thread)) {
        if (piece >= 0) {
            workers->body(workers->context, piece_start(workers, piece), piece_start(workers, piece + 1), thread);
            done++;
        } else if (++emptied == workers->threads) {
            break;
        } else {
            owner = (owner + 1) % workers->threads;
        }
    }
    atomic_fetch_sub(&workers->unfinished, done);
}

static bool is_wanted(Worker *worker) {
    return !share_is_empty(atomic_load(&worker->share)) || atomic_load(&worker->stopping);
}

static void wake(Worker *worker) {
    if (atomic_load(&worker->asleep) && atomic_exchange(&worker->asleep, false))
        sem_post(&worker->alarm);
}

static void wait_until_wanted(Worker *worker) {
    int64_t deadline = nanoseconds() + PATIENCE_NANOSECONDS;
    for (unsigned spins = 1; !is_wanted(worker); spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD == 0 && nanoseconds() > deadline) {
            atomic_store(&worker->asleep, true);
            if (!is_wanted(worker))
                sem_wait(&worker->alarm);
            atomic_store(&worker->asleep, false);
            return;
        }
    }
}

static void *serve(void *argument) {
    Worker *worker = argument;
    while (!atomic_load(&worker->stopping)) {
        work(worker->workers, (int)(worker - worker->workers->members));
        wait_until_wanted(worker);
    }
    return NULL;
}

static void start_threads(Workers *workers, int threads) {
    pthread_attr_t attributes;
    if (workers->process != getpid() || pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    /* Signals are for the host's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; workers->started < threads; workers->started++) {
        Worker *worker = &workers->members[workers->started];
        worker->workers = workers;
        sem_init(&worker->alarm, 0, 0);
        if (pthread_create(&worker->handle, &attributes, serve, worker) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

static Workers *workers_new(Allocator *allocator) {
    Workers *workers = memory_allocate_aligned(allocator, sizeof *workers);
    if (workers) {
        memset(workers, 0, sizeof *workers);
        workers->started = 1;
        workers->process = getpid();
    }
    return workers;
}

/* A thread that loses its core in the middle of a piece holds the job up for milliseconds. If that keeps happening the
 * machine is busy, and the caller does better alone: for longer each time, so that finding out again costs little. */
static void note_stall(Workers *workers, int64_t now, int64_t waited) {
    workers->stalls = now > workers->wary_until ? 0 : workers->stalls + (workers->stalls < MOST_STALLS);
    int64_t rest = waited * ((1 << workers->stalls) - 1);
    workers->resting_until = now + (rest < LONGEST_REST_NANOSECONDS ? rest : LONGEST_REST_NANOSECONDS);
    workers->wary_until = workers->resting_until + 8 * waited;
}

static void wait_for_pieces(Workers *workers, int64_t start) {
    if (atomic_load(&workers->unfinished) == 0)
        return;
    int64_t idle_since = nanoseconds();
    for (unsigned spins = 1; atomic_load(&workers->unfinished) > 0; spins++)
        relax(spins);
    int64_t now = nanoseconds(), piece_time = (idle_since - start) * workers->threads / workers->pieces;
    if (now - idle_since > STALL_NANOSECONDS + 2 * piece_time)
        note_stall(workers, now, now - idle_since);
}

void workers_run(Workers **place, Allocator *allocator, int threads, int64_t count, RangeBody *body, void *context) {
    int64_t start = nanoseconds();
    if ((!*place && !(*place = workers_new(allocator))) || start < (*place)->resting_until) {
        body(context, 0, count, 0);
        return;
    }
    Workers *workers = *place;
    if (workers->started < threads)
        start_threads(workers, threads);
    int pieces = count < threads * PIECES_PER_THREAD ? (int)count : threads * PIECES_PER_THREAD;
    workers->body = body;
    workers->context = context;
    workers->count = count;
    workers->pieces = pieces;
    workers->threads = threads;
    atomic_store(&workers->unfinished, pieces);
    for (int thread = 0; thread < threads; thread++) {
        uint32_t first = (uint32_t)(pieces * thread / threads), end = (uint32_t)(pieces * (thread + 1) / threads);
        atomic_store(&workers->members[thread].share, end << 16 | first);
        wake(&workers->members[thread]);
    }
    work(workers, 0);
    wait_for_pieces(workers, start);
}

void workers_free(Workers *workers, Allocator *allocator) {
    if (!workers)
        return;
    for (int thread = 1; thread < workers->started && workers->process == getpid(); thread++) {
        Worker *worker = &workers->members[thread];
        atomic_store(&worker->stopping, true);
        sem_post(&worker->alarm);
        pthread_join(worker->handle, NULL);
        sem_destroy(&worker->alarm);
    }
    memory_free_to_system(allocator, workers, sizeof *workers);
}

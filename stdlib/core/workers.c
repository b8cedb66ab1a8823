/* The `_workers` module: runs library code on other threads. VMs share nothing, so each thread has one of its own, and
 * needs no lock but that of the queue. Jobs start in order, end in any order, and are taken in order:
 *
 *     oldest -> done -> running -> done -> waiting -> waiting
 *                                          ^ unstarted        */
#include "stdlib/core/parcel.h"
#include "stdlib/tensor/array.h"
#include "tensorc.h"
#include "vm/object/layout.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { POLL_NANOSECONDS = 20 * 1000 * 1000, SECOND = 1000 * 1000 * 1000 };

typedef struct Job {
    Parcel *parcel; /* What it is given, and then its result. NULL is a failure. */
    bool is_done;
    struct Job *next;
} Job;

typedef struct Worker {
    struct WorkerPool *pool;
    VM *vm;
    pthread_t thread;
} Worker;

typedef struct WorkerPool {
    Object header;
    Str *module, *function;
    pid_t process; /* A forked child has none of the threads. */
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_result;
    Job *oldest, *unstarted, *newest;
    bool is_stopping;
    int count;
    Worker workers[];
} WorkerPool;

static Parcel *run_job(const Worker *worker, const Parcel *given) {
    VM *vm = worker->vm;
    Value function = vm_import_from(vm, worker->pool->module->bytes, worker->pool->function->bytes);
    bool has_arrays = !value_is_empty(function) && value_discard(vm, vm_import(vm, "_tensor"));
    Value job = has_arrays ? parcel_unpack(vm, given) : VALUE_EMPTY;
    Value result = value_is_empty(job) ? job : value_call(vm, function, &job, 1, NULL);
    Parcel *parcel = value_is_empty(result) ? NULL : parcel_pack(vm, result);
    value_release(vm, result);
    value_release(vm, job);
    value_release(vm, function);
    vm_clear_exception(vm);
    return parcel;
}

static void *work(void *context) {
    const Worker *worker = context;
    WorkerPool *pool = worker->pool;
    vm_mark_stack(worker->vm);
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_stopping) {
        Job *job = pool->unstarted;
        if (!job) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        pool->unstarted = job->next;
        pthread_mutex_unlock(&pool->lock);
        Parcel *result = run_job(worker, job->parcel);
        free(job->parcel);
        pthread_mutex_lock(&pool->lock);
        job->parcel = result;
        job->is_done = true;
        pthread_cond_signal(&pool->has_result);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* The thread takes no signals, which are the host's. */
static bool start_worker(const VM *parent, WorkerPool *pool, Worker *worker) {
    worker->pool = pool;
    if (tc_open(&worker->vm) != TC_OK)
        return false;
    worker->vm->grants = parent->grants & GRANT_FILES;
    worker->vm->tensor_options.device = TC_DEVICE_CPU;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool is_started = pthread_create(&worker->thread, NULL, work, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!is_started)
        tc_close(worker->vm);
    return is_started;
}

static bool has_threads(const WorkerPool *pool) {
    return pool->count && pool->process == getpid();
}

static void workers_destroy(VM *vm, Object *self) {
    WorkerPool *pool = (WorkerPool *)self;
    if (has_threads(pool)) {
        pthread_mutex_lock(&pool->lock);
        pool->is_stopping = true;
        pthread_cond_broadcast(&pool->has_work);
        pthread_mutex_unlock(&pool->lock);
        for (int i = 0; i < pool->count; i++)
            vm_interrupt(pool->workers[i].vm);
        for (int i = 0; i < pool->count; i++) {
            pthread_join(pool->workers[i].thread, NULL);
            tc_close(pool->workers[i].vm);
        }
        for (Job *job; (job = pool->oldest); free(job)) {
            pool->oldest = job->next;
            free(job->parcel);
        }
    }
    object_release(vm, pool->module);
    object_release(vm, pool->function);
}

static int worker_limit(const VM *vm) {
    bool is_bounded = vm->allocator.limit != PTRDIFF_MAX || vm->steps_left < INT64_MAX;
    return is_bounded || vm_runtime(vm)->host.threads < 2 ? 0 : vm_runtime(vm)->host.threads;
}

NATIVE(most_workers) {
    return value_int(worker_limit(vm));
}

NATIVE(workers_new) {
    int64_t wanted = args[0].integer;
    if (wanted < 1 || wanted > worker_limit(vm))
        return vm_raise(vm, ValueError, "this VM may have %d workers, not %lld", worker_limit(vm), (long long)wanted);
    WorkerPool *pool = object_new_of(vm, as_type(self), wanted * sizeof(Worker));
    if (!pool)
        return VALUE_EMPTY;
    pool->module = object_retain(args[1].object);
    pool->function = object_retain(args[2].object);
    pool->process = getpid();
    pool->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->has_work = pool->has_result = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    while (pool->count < wanted && start_worker(vm, pool, &pool->workers[pool->count]))
        pool->count++;
    return value_object(pool);
}

NATIVE(workers_submit) {
    WorkerPool *pool = (WorkerPool *)self.object;
    if (!has_threads(pool))
        return VALUE_NONE;
    Parcel *parcel = parcel_pack(vm, args[0]);
    Job *job = parcel ? calloc(1, sizeof *job) : NULL;
    if (!job) {
        free(parcel);
        return vm_failed(vm) ? VALUE_EMPTY : vm_raise_out_of_memory(vm);
    }
    job->parcel = parcel;
    pthread_mutex_lock(&pool->lock);
    *(pool->oldest ? &pool->newest->next : &pool->oldest) = job;
    pool->newest = job;
    pool->unstarted = pool->unstarted ?: job;
    pthread_cond_signal(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    return VALUE_NONE;
}

/* Gives up after a moment, so that an interrupt is noticed. */
static bool await_oldest(WorkerPool *pool) {
    struct timespec limit;
    clock_gettime(CLOCK_MONOTONIC, &limit);
    limit.tv_sec += (limit.tv_nsec + POLL_NANOSECONDS) / SECOND;
    limit.tv_nsec = (limit.tv_nsec + POLL_NANOSECONDS) % SECOND;
    pthread_mutex_lock(&pool->lock);
    if (!pool->oldest->is_done)
        pthread_cond_clockwait(&pool->has_result, &pool->lock, CLOCK_MONOTONIC, &limit);
    bool is_done = pool->oldest->is_done;
    pthread_mutex_unlock(&pool->lock);
    return is_done;
}

NATIVE(workers_take_result) {
    WorkerPool *pool = (WorkerPool *)self.object;
    if (!has_threads(pool) || !pool->oldest)
        return VALUE_NONE;
    while (!await_oldest(pool))
        if (!vm_poll(vm))
            return VALUE_EMPTY;
    Job *job = pool->oldest;
    pool->oldest = job->next;
    Value result = job->parcel ? parcel_unpack(vm, job->parcel) : VALUE_NONE;
    free(job->parcel);
    free(job);
    return result;
}

static const TypeSpec workers_type = {
    .name = "_workers.Pool",
    .size = sizeof(WorkerPool),
    .flags = TYPE_FINAL,
    .slots = {.destroy = workers_destroy},
    .methods = (const NativeSpec[]){{"__new__", workers_new, "count: int, module: str, function: str"},
                                    {"submit", workers_submit, "job"},
                                    {"take", workers_take_result, ""},
                                    {0}},
};

static bool initialize(VM *vm, Module *module) {
    return module_add(vm, module, "_tensor", vm_import(vm, "_tensor"));
}

const ModuleSpec workers_module = {
    .name = "_workers",
    .functions = (const NativeSpec[]){{"most_workers", most_workers, ""}, {0}},
    .types = (const TypeSpec *const[]){&workers_type, NULL},
    .initialize = initialize,
};

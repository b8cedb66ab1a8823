/* The birth and death of objects. */
#include "vm/object/layout.h"

enum {
    HUGE_SIZE = 1 << (32 - OBJECT_SIZE_SHIFT),
    HUGE_PREFIX = MEMORY_GRAIN,
    MAX_DESTRUCTION_DEPTH = 40, /* Deeper objects wait in `vm->doomed`, so a long chain needs no more stack. */
};

static inline void track(VM *vm, Object *object) {
    link_append(&vm->young, object_link(object));
    vm->collection_credit--;
}

static __attribute__((noinline)) char *allocate_huge(VM *vm, size_t size, size_t extra) {
    if (extra > PTRDIFF_MAX / 2) {
        vm_raise_out_of_memory(vm);
        return NULL;
    }
    size_t *block = vm_allocate(vm, size + extra + HUGE_PREFIX);
    if (!block)
        return NULL;
    *block = size + extra + HUGE_PREFIX;
    return (char *)block + HUGE_PREFIX;
}

/* Most instances are a few words, for which a call to memset would cost more than the stores. */
INLINE void zero(char *start, size_t size) {
    if (size > 32 && size <= 64) {
        memset(start, 0, 32);
        memset(start + size - 32, 0, 32);
    } else if (size >= 16 && size <= 32) {
        memset(start, 0, 16);
        memset(start + size - 16, 0, 16);
    } else if (size == 8) {
        memset(start, 0, 8);
    } else if (size) {
        memset(start, 0, size);
    }
}

INLINE void *make(VM *vm, Type *type, size_t extra, size_t zeroed_extra) {
    size_t size = (size_t)type->prefix_size + type->instance_size;
    bool huge = extra >= HUGE_SIZE - size;
    char *block = UNLIKELY(huge) ? allocate_huge(vm, size, extra) : vm_allocate(vm, size + extra);
    if (UNLIKELY(!block))
        return NULL;
    /* Freed blocks lie scattered, so the next one is fetched while this one is in use. */
    if (LIKELY(size + extra <= MEMORY_SMALL_LIMIT))
        __builtin_prefetch(vm->allocator.free_lists[memory_size_class(size + extra)], 1);
    Object *object = (Object *)(block + type->prefix_size);
    *object = (Object){1, huge ? OBJECT_HUGE : (uint32_t)(size + extra) << OBJECT_SIZE_SHIFT, type};
    zero((char *)(object + 1), type->instance_size - sizeof(Object) + zeroed_extra);
    if (type->flags & TYPE_HAS_LINK) {
        if (type->flags & TYPE_HAS_DICT)
            *object_extras(object) = (Extras){0};
        if (type->flags & TYPE_BORN_TRACKED)
            track(vm, object);
        else
            object_link(object)->next = NULL;
        if (!type->exact)
            type->header.references++;
    }
    return object;
}

void *object_new_of(VM *vm, Type *type, size_t extra) {
    return make(vm, type, extra, extra);
}

void *object_new_unfilled(VM *vm, Type *type, size_t extra) {
    return make(vm, type, extra, 0);
}

void *object_new_sized(VM *vm, const TypeSpec *spec, size_t extra) {
    Type *type = vm_type(vm, spec);
    return type ? object_new_of(vm, type, extra) : NULL;
}

void *object_new(VM *vm, const TypeSpec *spec) {
    return object_new_sized(vm, spec, 0);
}

size_t object_extra_size(const Object *object) {
    const char *block = (const char *)object - object->type->prefix_size;
    size_t size = object->bits & OBJECT_HUGE ? *(const size_t *)(block - HUGE_PREFIX) - HUGE_PREFIX
                                             : object->bits >> OBJECT_SIZE_SHIFT;
    return size - object->type->prefix_size - object->type->instance_size;
}

void object_untrack(Object *object) {
    if (object->type->exact && object->type->flags & TYPE_HAS_LINK && object_link(object)->next &&
        !object_dict_if_any(object))
        link_remove(object_link(object));
}

Dict *object_dict(VM *vm, Object *object) {
    Extras *extras = object_extras(object);
    if (!extras->dict && (extras->dict = dict_new(vm)) && !object_link(object)->next)
        track(vm, object);
    return extras->dict;
}

INLINE void free_block(VM *vm, Object *object) {
    char *block = (char *)object - object->type->prefix_size;
    if (UNLIKELY(object->bits & OBJECT_HUGE))
        vm_deallocate(vm, block - HUGE_PREFIX, *(size_t *)(block - HUGE_PREFIX));
    else
        vm_deallocate(vm, block, object->bits >> OBJECT_SIZE_SHIFT);
}

void vm_drop_unraisable(VM *vm) {
    /* An interrupt that fell in a finalizer is meant for the script as a whole. */
    if (vm_exception_is(vm, KeyboardInterrupt))
        vm_interrupt(vm);
    else if (vm->report_unraisable)
        vm->report_unraisable(vm);
    vm_clear_exception(vm);
}

static inline bool needs_finalizing(const VM *vm, const Object *object) {
    return UNLIKELY(OVERRIDES(object->type, __del__)) && !(object->bits & OBJECT_FINALIZED) && !vm->finishing;
}

bool object_finalize(VM *vm, Object *object) {
    if (!needs_finalizing(vm, object))
        return false;
    object->bits |= OBJECT_FINALIZED;
    ExceptionObject *pending = vm_take_exception(vm);
    int variant = vm->variant;
    value_release(vm, value_call_special(vm, value_object(object), NAME(vm, __del__), NULL, 0));
    if (vm_failed(vm))
        vm_drop_unraisable(vm);
    vm->variant = variant;
    vm_restore_exception(vm, pending);
    return true;
}

static bool release_visited(Visitor *visitor, Object *object) {
    object_release(visitor->vm, object);
    return true;
}

static void release_extras(VM *vm, Object *object) {
    Extras *extras = object_extras(object);
    if (UNLIKELY(extras->weak_references)) {
        struct WeakReference *pending = NULL;
        weakrefs_detach(object, &pending);
        weakrefs_call_back(vm, pending);
    }
    object_assign(vm, &extras->dict, NULL);
}

INLINE void dismantle(VM *vm, Object *object) {
    Type *type = object->type;
    if (type->flags & TYPE_HAS_DICT)
        release_extras(vm, object);
    if (type->slots.destroy)
        type->slots.destroy(vm, object);
    else if (type->slots.traverse)
        type->slots.traverse(object, &(Visitor){vm, release_visited, true});
    free_block(vm, object);
    if (!type->exact)
        object_release(vm, type);
}

/* An object that must wait can no longer be reached, not even through a weak reference: see weakref_target. */
void object_destroy(VM *vm, Object *object) {
    if (needs_finalizing(vm, object)) {
        object->references = 1;
        object_finalize(vm, object);
        if (--object->references)
            return;
    }
    if (!(object->type->flags & TYPE_HAS_LINK)) {
        if (object->type->slots.destroy)
            object->type->slots.destroy(vm, object);
        free_block(vm, object);
        return;
    }
    Link *link = object_link(object);
    if (link->next) {
        link_remove(link);
        vm->collection_credit++;
    }
    if (UNLIKELY(vm->destruction_depth >= MAX_DESTRUCTION_DEPTH)) {
        link->previous = vm->doomed;
        vm->doomed = link;
        return;
    }
    vm->destruction_depth++;
    for (;;) {
        dismantle(vm, object);
        if (LIKELY(!vm->doomed) || vm->destruction_depth > 1)
            break;
        object = link_object(vm->doomed);
        vm->doomed = vm->doomed->previous;
    }
    vm->destruction_depth--;
}

/* The cycle collector, by trial deletion in two generations.
 *
 * With the references among the candidates taken out of their counts, those that still have one are held from
 * outside. What cannot be reached from them is garbage. This needs no roots, no memory and no recursion. */
#include "vm/object/layout.h"

enum { YOUNG_OBJECTS = 8000, SPARE_BYTES = 32 << 20 };

typedef struct Search {
    Visitor visitor;
    Link *alive;
} Search;

#define FOR_EACH_LINK(link, list) for (Link *link = (list)->next; link != (list); link = link->next)

static void list_init(Link *list) {
    list->previous = list->next = list;
}

static void list_move_all(Link *to, Link *from) {
    if (from->next == from)
        return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}

static void link_move(Link *to, Link *link) {
    link_remove(link);
    link_append(to, link);
}

static void traverse(Object *object, Visitor *visitor) {
    Type *type = object->type;
    if (type->slots.traverse)
        type->slots.traverse(object, visitor);
    if (type->flags & TYPE_HAS_DICT)
        visit_object(visitor, &object_extras(object)->dict);
    if (!type->exact && !visitor->takes)
        visitor->visit(visitor, &type->header);
}

static bool discount(Visitor *visitor UNUSED, Object *object) {
    if (object->bits & OBJECT_CANDIDATE)
        object->references--;
    return false;
}

static bool recount(Visitor *visitor UNUSED, Object *object) {
    if (object->bits & OBJECT_CANDIDATE)
        object->references++;
    return false;
}

static bool rescue(Visitor *visitor, Object *object) {
    if (object->bits & OBJECT_UNREACHED) {
        object->bits &= ~(uint32_t)OBJECT_UNREACHED;
        link_move(((Search *)visitor)->alive, object_link(object));
    }
    return recount(visitor, object);
}

static bool release(Visitor *visitor, Object *object) {
    object_release(visitor->vm, object);
    return true;
}

static size_t unmark(Link *list) {
    size_t count = 0;
    FOR_EACH_LINK(link, list) {
        link_object(link)->bits &= ~(uint32_t)(OBJECT_CANDIDATE | OBJECT_UNREACHED);
        count++;
    }
    return count;
}

/* Moves the garbage among `candidates` to the empty list `garbage`, and the rest to the old generation. */
static size_t separate(VM *vm, Link *candidates, Link *garbage) {
    FOR_EACH_LINK(link, candidates) {
        link_object(link)->bits |= OBJECT_CANDIDATE;
    }
    Search search = {{vm, discount, false}, candidates};
    FOR_EACH_LINK(link, candidates) {
        traverse(link_object(link), &search.visitor);
    }
    for (Link *link = candidates->next, *next; link != candidates; link = next) {
        next = link->next;
        if (link_object(link)->references == 0) {
            link_object(link)->bits |= OBJECT_UNREACHED;
            link_move(garbage, link);
        }
    }
    search.visitor.visit = rescue;
    FOR_EACH_LINK(link, candidates) {
        traverse(link_object(link), &search.visitor);
    }
    search.visitor.visit = recount;
    FOR_EACH_LINK(link, garbage) {
        traverse(link_object(link), &search.visitor);
    }
    vm->promoted_count += unmark(candidates);
    list_move_all(&vm->old, candidates);
    return unmark(garbage);
}

/* Empties weak references and runs finalizers. True if script code ran, which may have revived some of the garbage. */
static bool finalize(VM *vm, Link *garbage) {
    struct WeakReference *pending = NULL;
    FOR_EACH_LINK(link, garbage) {
        link_object(link)->bits |= OBJECT_UNREACHED;
    }
    FOR_EACH_LINK(link, garbage) {
        if (link_object(link)->type->flags & TYPE_HAS_DICT)
            weakrefs_detach(link_object(link), &pending);
    }
    unmark(garbage);
    bool ran = pending != NULL;
    weakrefs_call_back(vm, pending);

    Link done;
    list_init(&done);
    while (garbage->next != garbage) {
        Object *object = object_retain(link_object(garbage->next));
        link_move(&done, garbage->next);
        ran |= object_finalize(vm, object);
        object_release(vm, object);
    }
    list_move_all(garbage, &done);
    return ran;
}

static void free_garbage(VM *vm, Link *garbage) {
    FOR_EACH_LINK(link, garbage) {
        Object *object = object_retain(link_object(link));
        object->bits |= OBJECT_FINALIZED | OBJECT_UNREACHED;
    }
    FOR_EACH_LINK(link, garbage) {
        traverse(link_object(link), &(Visitor){vm, release, true});
    }
    while (garbage->next != garbage) {
        Link *link = garbage->next;
        link_remove(link);
        object_release(vm, link_object(link));
    }
}

static size_t collect(VM *vm, bool everything) {
    if (vm->collecting)
        return 0;
    vm->collecting = true;
    Link candidates, garbage;
    list_init(&candidates);
    list_init(&garbage);
    if (everything) {
        list_move_all(&candidates, &vm->old);
        vm->promoted_count = 0;
    }
    list_move_all(&candidates, &vm->young);
    size_t count = separate(vm, &candidates, &garbage);
    if (finalize(vm, &garbage)) {
        list_move_all(&candidates, &garbage);
        separate(vm, &candidates, &garbage);
    }
    free_garbage(vm, &garbage);
    if (everything) {
        vm->old_count = vm->promoted_count;
        vm->promoted_count = 0;
        size_t held = memory_in_use(&vm->allocator), room = memory_room(&vm->allocator);
        size_t growth = held / 2 + SPARE_BYTES, least = held / 16;
        vm->collection_bytes = held + (growth < room / 2 ? growth : room / 2 > least ? room / 2 : least);
    }
    vm->collection_credit = YOUNG_OBJECTS;
    vm->collecting = false;
    return count;
}

size_t vm_collect(VM *vm) {
    return collect(vm, true);
}

/* The old generation is searched again only once it has doubled, which keeps the total work linear. */
void collect_as_due(VM *vm) {
    collect(vm,
            vm->promoted_count > vm->old_count + YOUNG_OBJECTS || memory_in_use(&vm->allocator) > vm->collection_bytes);
}

void collector_init(VM *vm) {
    list_init(&vm->young);
    list_init(&vm->old);
    vm->collection_credit = YOUNG_OBJECTS;
    vm->collection_bytes = vm->allocator.limit / 2 < SPARE_BYTES ? vm->allocator.limit / 2 : SPARE_BYTES;
    vm->collector_enabled = true;
}

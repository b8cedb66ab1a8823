/* The dense loops of one family. A template for dense.c, over FAMILY, its C type T and its KIND. */

#define OF(name) FORMULA_NAME(name, FAMILY)
#define LOCAL(name) FORMULA_NAME(name##_loop, FAMILY)

/* Never chosen, since casts have loops of their own, but it lets the list of primitives be used whole. */
static inline T OF(CAST)(T a) {
    return a;
}

#define X(name, spelling, arity, domain, result) WHEN(KIND, domain, DEFINE_LOOP(name, arity))
ELEMENTWISE_PRIMITIVES(X)
#undef X

static DenseLoop *LOCAL(choose)(Primitive primitive) {
    switch (primitive) {
#define X(name, spelling, arity, domain, result) WHEN(KIND, domain, case PRIMITIVE_##name : return LOCAL(name);)
        ELEMENTWISE_PRIMITIVES(X)
#undef X
    default: return NULL;
    }
}

#define X(name, domain) WHEN(KIND, domain, DEFINE_FOLD(name) DEFINE_SCAN(name))
COMBINING_PRIMITIVES(X)
#undef X

static Combiners LOCAL(choose_combiners)(Primitive primitive) {
    switch (primitive) {
#define X(name, domain) WHEN(KIND, domain, case PRIMITIVE_##name : return COMBINERS(name);)
        COMBINING_PRIMITIVES(X)
#undef X
    default: return (Combiners){0};
    }
}

#undef OF
#undef LOCAL
#undef FAMILY
#undef T
#undef KIND

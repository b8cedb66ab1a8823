/* Turns a resolved tree into register bytecode. Its parts call each other as the grammar's do. */
#pragma once

#include "lang/compiler/emitter.h"

/* The operand c of an instruction that takes a register or a constant, and the flag that says which. */
typedef struct Either {
    uint32_t index;
    uint8_t flags;
} Either;

/* Expressions. `to` is a free temporary, or a local, which is then written only by the last step. */
void generate_into(Emitter *emitter, Node *node, Register to);
/* Into the next temporary. */
Register generate_pushed(Emitter *emitter, Node *node);
/* Wherever is cheapest: a local stays in its own register. */
Register generate_operand(Emitter *emitter, Node *node);
Either generate_either(Emitter *emitter, Node *node);
/* The right side of `in`, where a list of constants may as well be a tuple. */
Node *as_sequence(Node *node);
/* An attribute of an expression that spans lines is reported at its own. */
Extent range_from_attribute(const Emitter *emitter, const Node *attribute, const Node *whole);

/* Conditions. Jumps if the truth of `node` is `sense`. */
void generate_branch(Emitter *emitter, Node *node, bool sense, Label *label);
void generate_comparison(Emitter *emitter, Node *node, Register to);

/* Displays and calls. */
void generate_display(Emitter *emitter, Node *node, Register to);
void generate_comprehension(Emitter *emitter, Node *node, Register to);
/* The body of a generator expression, whose one parameter is the first iterator. */
void generate_yielding_loops(Emitter *emitter, Node *node);
void generate_call(Emitter *emitter, Node *node, Register to);
/* Calls what is in the top temporary. */
void generate_call_of_top(Emitter *emitter, const Node *node, Node *arguments, Register to);

/* Variables and other targets. */
Register generate_local(Emitter *emitter, const Node *name); /* NO_OPERAND unless it is a plain local. */
void generate_load(Emitter *emitter, const Node *name, Register to);
/* Consumes `value`, if that is a temporary, unless `keep`. */
void generate_store(Emitter *emitter, Node *target, Register value, bool keep);
/* Where to put a value that generate_store will be given: the target's own register if it has one. */
Register register_for(Emitter *emitter, const Node *target);
void generate_assignment(Emitter *emitter, Node *targets, Node *value);
void generate_augmented(Emitter *emitter, Node *statement);
void generate_delete(Emitter *emitter, Node *target, bool quietly);
/* Gives the scope's variables their first state: cells for those that are captured. */
void generate_cells(Emitter *emitter, const Scope *scope, const Node *place);

/* Statements. */
void generate_block(Emitter *emitter, Node *statements);
void generate_match(Emitter *emitter, Node *node);
void generate_assert(Emitter *emitter, Node *node);
/* Keeps the value of a node that `is_shown`. */
void generate_showing(Emitter *emitter, const Node *node, Register value);

/* The `for` of a statement or a comprehension. Its body goes between these two. */
typedef struct Iteration {
    Label body, next;
    Register state, item;
    size_t bound_count;
} Iteration;
/* The iterable is a local, or the top temporary. */
Iteration begin_iteration(Emitter *emitter, const Node *place, Node *target, Register iterable);
void end_iteration(Emitter *emitter, const Node *place, Iteration *iteration);

/* Statements that are left in more than one way. */
void generate_while(Emitter *emitter, Node *node);
void generate_for(Emitter *emitter, Node *node);
void generate_try(Emitter *emitter, Node *node);
void generate_with(Emitter *emitter, Node *item, Node *statement);
void generate_return(Emitter *emitter, Node *node);
void generate_loop_exit(Emitter *emitter, Node *node);
/* Where a statement goes, if it is a `break` or `continue` that needs no more than a jump; else NULL. */
Label *plain_jump_target(const Emitter *emitter, const Node *statement);

/* Definitions. */
void generate_function(Emitter *emitter, Scope *scope, Register to);
void generate_definition(Emitter *emitter, Node *node);
const Prototype *generate_top_level(Compilation *compilation, Scope *top);

/* The `_sqlite` module: a small database as bytes, which is what MindRecord's index is. A fault is a ValueError.
 * SQLite touches no file, calls no function, and is stopped when it works longer than its input can justify. */
#include "stdlib/python/native/loader.h"
#include "vm/types/types.h"

#include <sqlite3.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                                                   \
    X(sqlite3_open) X(sqlite3_close) X(sqlite3_errmsg) X(sqlite3_set_authorizer) X(sqlite3_progress_handler)           \
    X(sqlite3_serialize) X(sqlite3_deserialize) X(sqlite3_free) X(sqlite3_exec) X(sqlite3_prepare_v2)                  \
    X(sqlite3_step) X(sqlite3_reset) X(sqlite3_finalize) X(sqlite3_bind_int64) X(sqlite3_bind_double)                  \
    X(sqlite3_bind_text64) X(sqlite3_column_count) X(sqlite3_column_int64)
/* clang-format on */

typedef struct Sqlite {
    FUNCTIONS(LIBRARY_MEMBER)
} Sqlite;

typedef struct Session {
    VM *vm;
    const Sqlite *sqlite;
    sqlite3 *database;
    sqlite3_stmt *statement;
    int64_t turns_left;
} Session;

enum { STEPS_A_TURN = 64, SPARE_TURNS = 1000 };

static int authorize(void *session UNUSED, int action, const char *first UNUSED, const char *second UNUSED,
                     const char *schema UNUSED, const char *view) {
    bool is_plain = action == SQLITE_CREATE_TABLE || action == SQLITE_CREATE_INDEX || action == SQLITE_INSERT ||
                    action == SQLITE_UPDATE || action == SQLITE_SELECT || action == SQLITE_READ ||
                    action == SQLITE_TRANSACTION;
    return is_plain && !view ? SQLITE_OK : SQLITE_DENY;
}

static int must_stop(void *opaque) {
    Session *session = opaque;
    return --session->turns_left < 0 || !vm_poll(session->vm);
}

static bool open_session(Session *session, VM *vm, Value module) {
    const Sqlite *sqlite = (const Sqlite *)((Module *)module.object)->state;
    *session = (Session){vm, sqlite, .turns_left = SPARE_TURNS};
    return sqlite->sqlite3_open(":memory:", &session->database) == SQLITE_OK;
}

static bool restrict_session(Session *session) {
    session->sqlite->sqlite3_progress_handler(session->database, STEPS_A_TURN, must_stop, session);
    return session->sqlite->sqlite3_set_authorizer(session->database, authorize, NULL) == SQLITE_OK;
}

static bool prepare(Session *session, Value sql) {
    return session->sqlite->sqlite3_prepare_v2(session->database, as_str(sql)->bytes, -1, &session->statement, NULL) ==
           SQLITE_OK;
}

/* Passes a result on, or raises SQLite's error if there is none. */
static Value close_session(Session *session, Value result) {
    if (value_is_empty(result) && !vm_failed(session->vm))
        vm_raise(session->vm, ValueError, "SQLite: %s", session->sqlite->sqlite3_errmsg(session->database));
    session->sqlite->sqlite3_finalize(session->statement);
    session->sqlite->sqlite3_close(session->database);
    return result;
}

static bool bind(const Session *session, int place, Value value) {
    const Sqlite *sqlite = session->sqlite;
    if (value_is_str(value))
        return sqlite->sqlite3_bind_text64(session->statement, place, as_str(value)->bytes, as_str(value)->length,
                                           SQLITE_STATIC, SQLITE_UTF8) == SQLITE_OK;
    if (value_is_float(value))
        return sqlite->sqlite3_bind_double(session->statement, place, value.number) == SQLITE_OK;
    if (value_is_int(value))
        return sqlite->sqlite3_bind_int64(session->statement, place, value.integer) == SQLITE_OK;
    return vm_fail(session->vm, TypeError, "a row holds numbers and text, not %s", value_type_name(session->vm, value));
}

static bool insert_row(Session *session, Value row) {
    if (!value_is(row, &tuple_type))
        return vm_fail(session->vm, TypeError, "a row must be a tuple");
    for (size_t i = 0; i < as_tuple(row)->count; i++)
        if (!bind(session, (int)i + 1, as_tuple(row)->items[i]))
            return false;
    session->turns_left += (int64_t)as_tuple(row)->count;
    return session->sqlite->sqlite3_step(session->statement) == SQLITE_DONE &&
           session->sqlite->sqlite3_reset(session->statement) == SQLITE_OK;
}

NATIVE(build) {
    Session session;
    bool going = open_session(&session, vm, self) && restrict_session(&session);
    const Sqlite *sqlite = session.sqlite;
    going = going && sqlite->sqlite3_exec(session.database, as_str(args[0])->bytes, NULL, NULL, NULL) == SQLITE_OK &&
            prepare(&session, args[1]);
    for (size_t i = 0; going && i < as_list(args[2])->count; i++)
        going = insert_row(&session, as_list(args[2])->items[i]);
    going = going && sqlite->sqlite3_set_authorizer(session.database, NULL, NULL) == SQLITE_OK;
    sqlite3_int64 length = 0;
    void *file = going ? sqlite->sqlite3_serialize(session.database, "main", &length, 0) : NULL;
    Value result = file ? bytes_new(vm, file, (size_t)length) : VALUE_EMPTY;
    sqlite->sqlite3_free(file);
    return close_session(&session, result);
}

NATIVE(integers) {
    ByteSpan file;
    if (!value_to_byte_span(vm, args[0], &file))
        return VALUE_EMPTY;
    Session session;
    bool going = open_session(&session, vm, self);
    const Sqlite *sqlite = session.sqlite;
    sqlite3_int64 length = (sqlite3_int64)file.length;
    session.turns_left += length;
    going = going &&
            sqlite->sqlite3_deserialize(session.database, "main", (unsigned char *)file.bytes, length, length,
                                        SQLITE_DESERIALIZE_READONLY) == SQLITE_OK &&
            restrict_session(&session) && prepare(&session, args[1]);
    Buffer numbers = {.allocator = &vm->allocator};
    int status = SQLITE_ERROR;
    while (going && (status = sqlite->sqlite3_step(session.statement)) == SQLITE_ROW)
        for (int column = 0; column < sqlite->sqlite3_column_count(session.statement); column++) {
            int64_t number = sqlite->sqlite3_column_int64(session.statement, column);
            buffer_append(&numbers, &number, sizeof number);
        }
    Value result = status == SQLITE_DONE ? bytes_from_buffer(vm, &numbers) : VALUE_EMPTY;
    buffer_free(&numbers);
    return close_session(&session, result);
}

static bool initialize(VM *vm, Module *module) {
    return library_load(vm, "libsqlite3.so.0", (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, module->state);
}

const ModuleSpec sqlite_module = {
    .name = "_sqlite",
    .functions = (const NativeSpec[]){{"build", build, "statements: str, insert: str, rows: list"},
                                      {"integers", integers, "database, query: str"},
                                      {0}},
    .initialize = initialize,
    .state_size = sizeof(Sqlite),
};

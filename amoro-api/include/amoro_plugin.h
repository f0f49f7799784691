/* The ABI between amoro and a plugin: a shared library that holds table formats.
 *
 * Each side offers the other a table of functions. A table only grows at its end, and states its
 * size; a function that is NULL or beyond that size is not implemented. All functions have one
 * signature, block until they are done, and may be called from any threads at once.
 *
 * The comment on a function gives the keys of its request and its reply, which are JSON objects.
 * A capitalised name is the JSON of that type in the crate amoro-api. Those that hold Arrow types or
 * secrets are spelled out at the end of this file. Leave out a key that has no value.
 * Ignore keys that you do not know, except within `options`, `action`, `table`, `catalog`
 * and alterations: if one of those is set, and not null, false or empty, answer "unsupported".
 * A new word, such as a FileKind or a RefKind, comes with a new AMORO_ABI_VERSION. Send it only to
 * a host that has that version.
 */
#ifndef AMORO_PLUGIN_H
#define AMORO_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The structures of Arrow's C data and stream interfaces, under the guards that Arrow specifies. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE
#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE
struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

#define AMORO_ABI_VERSION 1

#define AMORO_OK 0
/* Nothing was committed. The reply is {"error": {"kind": ErrorKind, "message": text,
 * "retryable": bool}}. The last error of a stream may hold the inner object too. */
#define AMORO_ERROR 1
/* The call broke off, and may have had any effect. The reply is as for AMORO_ERROR. */
#define AMORO_BROKEN 2

typedef struct AmoroBytes {
    const uint8_t *data;
    size_t length;
} AmoroBytes;

/* A request or a reply. All zero is the empty message, and a reply starts so.
 *
 * The receiver may move a part out by copying it and zeroing its `release`. The caller of a function
 * releases what is left of both messages, as amoro_message_release does. An `object` always
 * becomes the receiver's, who gives it to the `release` in the sender's table when done. */
typedef struct AmoroMessage {
    AmoroBytes json; /* UTF-8, with no NUL at its end */
    const AmoroBytes *chunks;
    size_t chunk_count;
    /* Frees `json` and `chunks`. If it is NULL, those of a request must last until the call returns,
     * and those of a reply must be static. A request that has one is empty after a call. */
    void (*release)(void *owner);
    void *owner;
    void *object;
    struct ArrowSchema schema;
    struct ArrowArrayStream rows;
} AmoroMessage;

/* The stores, budget, progress and cancellation of one call. It lasts until that call returns. */
typedef struct AmoroContext {
    const struct AmoroHost *host;
    /* The rest is the host's. */
} AmoroContext;

/* `self` is an object that the callee handed out, or NULL. */
typedef int32_t (*AmoroFunction)(void *self, AmoroContext *context, AmoroMessage *request,
                                 AmoroMessage *reply);

typedef struct AmoroHost {
    uint32_t abi_version; /* the newest that it has */
    uint32_t size;
    void (*release)(void *object);

    /* An optional object for `cancel` -> limits {threads, memory, spill_dir}, cancelled,
     * and as the object an AmoroContext that lasts until it is released */
    AmoroFunction keep_context;
    AmoroFunction is_cancelled; /* -> cancelled */
    AmoroFunction report;       /* progress: Progress */
    AmoroFunction log;          /* level: error, warn, info or debug; message. Needs no context */
    /* bytes -> bytes, and an object that holds that much of the budget. It waits until they are
     * free, so reserve once for a piece of work. With cancellable: false, it waits in any case. */
    AmoroFunction reserve_memory;
    /* -> granted, and an object. While it holds a granted turn, a plugin may keep as many threads
     * busy as `limits` say. Hold it for a short piece of CPU work, and never across a wait. */
    AmoroFunction take_turn;
    AmoroFunction await_turn; /* self is a turn; waits until it is granted */

    /* options, and an optional object for `credentials` -> an object that reaches storage with a
     * catalog's options. It, or NULL, is `self` from `read` to `begin_upload`. */
    AmoroFunction open_access;
    /* location, version, part: "nothing", {range: [start, end]}, {from: start} or {last: bytes}
     * -> file {location, bytes, modified_ms, e_tag, version}, start, and the bytes as one chunk */
    AmoroFunction read;
    /* location, if: "absent" or {unchanged: revision}, and chunks -> revision {e_tag, version} */
    AmoroFunction write;
    AmoroFunction list;         /* location, deep -> files, folders */
    AmoroFunction remove;       /* locations -> left, error */
    AmoroFunction copy;         /* from, location, if: "absent" */
    AmoroFunction begin_upload; /* location -> an object, which is `self` in the next two */
    AmoroFunction upload_part;  /* number, from 0 with no gaps, and chunks */
    AmoroFunction end_upload;   /* keep -> revision */
} AmoroHost;

/* `formats`, `detect`, `open_table`, `describe`, `snapshots` and `files` are required. */
typedef struct AmoroPlugin {
    uint32_t abi_version; /* the oldest that it works with */
    uint32_t size;
    void (*release)(void *object);

    AmoroFunction formats; /* -> formats: [{name, capabilities: Capabilities}]. Has no context */
    /* The requests of these four name the `format`. */
    AmoroFunction detect;       /* location -> found */
    AmoroFunction open_table;   /* location, options: OpenOptions -> a table as the object */
    AmoroFunction create_table; /* location, table: NewTable, and its schema */
    AmoroFunction open_catalog; /* catalog: CatalogConfig -> a catalog as the object */

    /* `self` is a table. */
    AmoroFunction describe;       /* -> table: TableInfo, and its schema */
    AmoroFunction snapshots;      /* -> snapshots: [Snapshot] */
    AmoroFunction files;          /* snapshot -> files: [FileInfo] */
    AmoroFunction scan;           /* options: ScanOptions -> rows */
    AmoroFunction refs;           /* -> refs: [Ref] */
    AmoroFunction snapshot_as_of; /* timestamp_ms -> snapshot */
    AmoroFunction write;          /* options: WriteOptions, and rows -> report: Report */
    /* alterations: [Alteration], options: AlterOptions, and a schema with a field for each column
     * that is added or widened -> report: Report */
    AmoroFunction alter;
    AmoroFunction schedule; /* -> schedule: Schedule */
    AmoroFunction plan;     /* action: Action -> plan: Plan */
    AmoroFunction reserve;  /* plan */
    AmoroFunction execute;  /* task: Task -> output: TaskOutput */
    AmoroFunction commit;   /* plan, outputs -> commit: Commit */
    AmoroFunction abort;    /* plan, outputs */

    /* `self` is a catalog. A name is a list: the levels of its namespace, and then its own. */
    AmoroFunction catalog_tables;       /* -> tables: [name] */
    AmoroFunction catalog_open_table;   /* name, options: OpenOptions -> a table as the object */
    AmoroFunction catalog_create_table; /* name, table: NewTable, and its schema */
    AmoroFunction namespaces;           /* -> namespaces: [[level]] */
    AmoroFunction namespace_properties; /* namespace -> properties */
    /* alteration: CatalogAlteration, options: AlterOptions -> report */
    AmoroFunction catalog_alter;

    /* `self` is an object that the plugin gave to the host. These have no context. */
    AmoroFunction cancel;            /* must not wait */
    AmoroFunction credentials;       /* location -> scope, options; must not wait */
    AmoroFunction renew_credentials; /* called before each request to a store */

    AmoroFunction history; /* `self` is a table -> history: [HistoryEntry] */
    /* `self` is a table; options: ChangeOptions -> position, notes: [string], and rows */
    AmoroFunction changes;
    /* `self` is a table -> version: text. Without it, the host reads all of the table's metadata. */
    AmoroFunction version;
    /* `self` is a catalog; request: CatalogRequest -> reply: CatalogReply */
    AmoroFunction catalog_serve;
} AmoroPlugin;

/* The one symbol of a plugin. It may be called more than once. Both tables last as long as the
 * process, since a plugin is never unloaded. NULL refuses the host. */
const AmoroPlugin *amoro_plugin_init(const AmoroHost *host);

/* Whether a table of either kind has a function. */
#define AMORO_HAS(table, function) \
    ((const char *)(&(table)->function + 1) <= (const char *)(table) + (table)->size && (table)->function)

static inline void amoro_message_release(AmoroMessage *message) {
    if (message->release) message->release(message->owner);
    if (message->schema.release) message->schema.release(&message->schema);
    if (message->rows.release) message->rows.release(&message->rows);
    message->release = NULL;
}

/* TableInfo      {"format": "x", "location": "/t", "format_version": "1", "current_snapshot": "7",
 *                 "key": ["id"], "partitioning": [], "sort_order": [], "properties": {},
 *                 "settings": [Setting], "health": Health, "profile": Profile}; only the first two
 *                 are required
 * NewTable       {"format": "x", "key": [], "partitioning": [], "sort_order": [], "properties": {},
 *                 "dry_run": false}
 * CatalogConfig  {"name": "prod", "formats": ["x"], "kind": "rest", "options": {},
 *                 "table_defaults": {}}
 * Alteration     {"set-property": [key, value]}, {"remove-property": key}, "add-column",
 *                {"drop-column": name}, {"rename-column": [name, new]}, {"widen-column": [name]},
 *                {"allow-nulls": name}, {"set-partitioning": [term]}, {"set-sort-order": [term]},
 *                {"create-ref": Ref}, {"drop-ref": [RefKind, name]} or {"roll-back": snapshot}
 * CatalogAlteration  {"create-namespace": [[level], properties]},
 *                {"alter-namespace": [[level], properties, [key to remove]]},
 *                {"drop-namespace": [level]}, {"rename-table": [name, new]},
 *                {"register-table": [name, metadata file]}, {"drop-table": name},
 *                {"purge-table": name}, {"upgrade-table": [name, [key column]]} or
 *                {"undo-upgrade": name}
 */

#ifdef __cplusplus
}
#endif
#endif

/* The read-only format `lines`: a file whose name ends in .txt is a table of `number` and `text`.
 *
 *     cc -shared -fPIC -I amoro-api/include examples/lines/lines.c -o libamoro_lines.so
 *     amoro --plugin libamoro_lines.so scan notes.txt
 */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "amoro_plugin.h"

enum { BATCH_ROWS = 4096, BATCH_BYTES = 1 << 30 };

static void *must(void *allocated) {
    if (!allocated) abort();
    return allocated;
}

/* ---- Messages. A real plugin would use a JSON library; the host writes no spaces. ---- */

/* The JSON from the value of `key` on, or NULL. A quote inside a string is always escaped. */
static const char *find(const AmoroMessage *message, const char *key) {
    const char *json = (const char *)message->json.data;
    size_t length = strlen(key);
    for (size_t at = 1; at + length + 3 < message->json.length; at++)
        if (strchr("{,", json[at - 1]) && json[at] == '"' && !memcmp(json + at + 1, key, length) &&
            !memcmp(json + at + 1 + length, "\":", 2))
            return json + at + length + 3;
    return NULL;
}

/* The length of a JSON string with its quotes. It stays escaped, since it only goes back into JSON. */
static int string_length(const char *string) {
    int at = 1;
    while (string[at] != '"') at += string[at] == '\\' ? 2 : 1;
    return at + 1;
}

static int is_set(const AmoroMessage *message, const char *key) {
    const char *value = find(message, key);
    return value && *value != 'n' && *value != 'f' && !(*value == '{' && value[1] == '}');
}

static int32_t say(AmoroMessage *message, const char *format, ...) {
    va_list values, again;
    va_start(values, format);
    va_copy(again, values);
    size_t length = (size_t)vsnprintf(NULL, 0, format, values);
    char *json = must(malloc(length + 1));
    vsnprintf(json, length + 1, format, again);
    va_end(again);
    va_end(values);
    message->json = (AmoroBytes){(const uint8_t *)json, length};
    message->release = free;
    message->owner = json;
    return AMORO_OK;
}

static int32_t fail(AmoroMessage *reply, const char *kind, const char *why) {
    say(reply, "{\"error\":{\"kind\":\"%s\",\"message\":\"%s\"}}", kind, why);
    return AMORO_ERROR;
}

/* ---- The file, through the host's storage. A table is its location as a JSON string. ---- */

typedef struct {
    AmoroMessage message; /* owns the bytes */
    const char *next, *end;
    int64_t bytes, modified_ms, lines_read;
} File;

/* On an error, the host's reply becomes ours, and so keeps its kind. */
static int32_t read_file(const char *table, const char *part, AmoroContext *context, File *file,
                         AmoroMessage *reply) {
    AmoroMessage request = {0};
    *file = (File){0};
    say(&request, "{\"location\":%.*s,\"part\":%s}", string_length(table), table, part);
    int32_t status = context->host->read(NULL, context, &request, &file->message);
    amoro_message_release(&request);
    if (status != AMORO_OK) {
        *reply = file->message;
        return status;
    }
    file->bytes = strtoll(find(&file->message, "bytes"), NULL, 10);
    file->modified_ms = strtoll(find(&file->message, "modified_ms"), NULL, 10);
    file->next = (const char *)file->message.chunks[0].data;
    file->end = file->next + file->message.chunks[0].length;
    return AMORO_OK;
}

/* Steps over a line, and returns its length without the line break. */
static size_t next_line(File *file) {
    const char *start = file->next, *end = memchr(start, '\n', (size_t)(file->end - start));
    file->next = end ? end + 1 : file->end;
    file->lines_read++;
    if (!end) end = file->end;
    return (size_t)(end - start) - (end > start && end[-1] == '\r');
}

/* The one snapshot is named after the time of the last change. */
static int32_t load(const char *table, AmoroContext *context, const AmoroMessage *request, File *file,
                    AmoroMessage *reply) {
    int32_t status = read_file(table, "null", context, file, reply);
    const char *asked = find(request, "snapshot");
    if (status == AMORO_OK && asked && *asked == '"' && strtoll(asked + 1, NULL, 10) != file->modified_ms) {
        amoro_message_release(&file->message);
        return fail(reply, "not-found", "the table has no such snapshot");
    }
    return status;
}

static int32_t measure(const char *table, AmoroContext *context, const AmoroMessage *request, File *file,
                       AmoroMessage *reply) {
    int32_t status = load(table, context, request, file, reply);
    if (status != AMORO_OK) return status;
    while (file->next < file->end) next_line(file);
    amoro_message_release(&file->message);
    return AMORO_OK;
}

/* ---- Rows. Each schema and array owns its own memory, so the host can move any child out. ---- */

static void release_schema(struct ArrowSchema *schema) {
    for (int64_t at = 0; at < schema->n_children; at++) {
        if (schema->children[at]->release) schema->children[at]->release(schema->children[at]);
        free(schema->children[at]);
    }
    free(schema->children);
    schema->release = NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    (void)stream;
    *out = (struct ArrowSchema){.format = "+s", .name = "", .n_children = 2, .release = release_schema};
    out->children = must(calloc(2, sizeof *out->children));
    for (int at = 0; at < 2; at++) {
        out->children[at] = must(malloc(sizeof *out));
        *out->children[at] = (struct ArrowSchema){
            .format = at ? "u" : "l", .name = at ? "text" : "number", .release = release_schema};
    }
    return 0;
}

static void release_array(struct ArrowArray *array) {
    for (int64_t at = 0; at < array->n_children; at++) {
        if (array->children[at]->release) array->children[at]->release(array->children[at]);
        free(array->children[at]);
    }
    for (int64_t at = 0; at < array->n_buffers; at++) free((void *)array->buffers[at]);
    free(array->children);
    free(array->buffers);
    array->release = NULL;
}

/* An array with no nulls, and up to two buffers of values. */
static struct ArrowArray *fill(struct ArrowArray *array, int64_t rows, void *first, void *second) {
    *array = (struct ArrowArray){.length = rows, .n_buffers = 1 + !!first + !!second, .release = release_array};
    array->buffers = must(calloc(3, sizeof *array->buffers));
    array->buffers[1] = first;
    array->buffers[2] = second;
    return array;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    File *file = stream->private_data, ahead = *file;
    int64_t rows = 0;
    size_t bytes = 0;
    for (; rows < BATCH_ROWS && ahead.next < ahead.end; rows++) bytes += next_line(&ahead);
    *out = (struct ArrowArray){0};
    if (rows == 0) return 0;
    if (bytes > BATCH_BYTES) return EOVERFLOW;

    int64_t *numbers = must(malloc((size_t)rows * sizeof *numbers));
    int32_t *offsets = must(calloc((size_t)rows + 1, sizeof *offsets));
    char *text = must(malloc(bytes + 1));
    for (int64_t row = 0; row < rows; row++) {
        const char *line = file->next;
        size_t length = next_line(file);
        memcpy(text + offsets[row], line, length);
        offsets[row + 1] = offsets[row] + (int32_t)length;
        numbers[row] = file->lines_read;
    }
    fill(out, rows, NULL, NULL)->n_children = 2;
    out->children = must(calloc(2, sizeof *out->children));
    out->children[0] = fill(must(malloc(sizeof *out)), rows, numbers, NULL);
    out->children[1] = fill(must(malloc(sizeof *out)), rows, offsets, text);
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
    (void)stream;
    return "{\"kind\":\"unsupported\",\"message\":\"4,096 lines hold more than 1 GiB\"}";
}

static void release_stream(struct ArrowArrayStream *stream) {
    amoro_message_release(&((File *)stream->private_data)->message);
    free(stream->private_data);
    stream->release = NULL;
}

/* ---- The plugin's functions ---- */

#define FUNCTION(name) \
    static int32_t name(void *self, AmoroContext *context, AmoroMessage *request, AmoroMessage *reply)

FUNCTION(formats) {
    return say(reply, "{\"formats\":[{\"name\":\"lines\",\"capabilities\":{\"scan\":true}}]}");
}

/* Succeeds if the request names a text file. */
static int32_t look_for(AmoroContext *context, const AmoroMessage *request, AmoroMessage *reply) {
    const char *location = find(request, "location");
    int length = string_length(location);
    if (length < 6 || memcmp(location + length - 5, ".txt\"", 5))
        return fail(reply, "not-found", "the name of a table of lines ends in .txt");
    File file;
    int32_t status = read_file(location, "\"nothing\"", context, &file, reply);
    if (status == AMORO_OK) amoro_message_release(&file.message);
    return status;
}

FUNCTION(detect) {
    int32_t status = look_for(context, request, reply);
    if (status != AMORO_OK && strncmp(find(reply, "kind"), "\"not-found\"", 11)) return status;
    amoro_message_release(reply);
    return say(reply, "{\"found\":%s}", status == AMORO_OK ? "true" : "false");
}

FUNCTION(open_table) {
    if (is_set(request, "branch") || is_set(request, "settings"))
        return fail(reply, "unsupported", "a table of lines has no branches or settings");
    int32_t status = look_for(context, request, reply);
    const char *location = find(request, "location");
    size_t length = (size_t)string_length(location);
    if (status == AMORO_OK) reply->object = memcpy(must(calloc(length + 1, 1)), location, length);
    return status;
}

FUNCTION(describe) {
    File file;
    int32_t status = measure(self, context, request, &file, reply);
    if (status != AMORO_OK) return status;
    get_schema(NULL, &reply->schema);
    return say(reply,
               "{\"table\":{\"format\":\"lines\",\"location\":%s,\"current_snapshot\":\"%" PRId64 "\","
               "\"health\":{\"score\":100,\"partitions\":1,\"data_files\":1,\"data_bytes\":%" PRId64
               ",\"data_records\":%" PRId64 "}}}",
               (char *)self, file.modified_ms, file.bytes, file.lines_read);
}

FUNCTION(snapshots) {
    File file;
    int32_t status = measure(self, context, request, &file, reply);
    if (status != AMORO_OK) return status;
    return say(reply, "{\"snapshots\":[{\"id\":\"%" PRId64 "\",\"timestamp_ms\":%" PRId64 ",\"operation\":\"save\"}]}",
               file.modified_ms, file.modified_ms);
}

FUNCTION(files) {
    File file;
    int32_t status = measure(self, context, request, &file, reply);
    if (status != AMORO_OK) return status;
    return say(reply, "{\"files\":[{\"path\":%s,\"kind\":\"data\",\"bytes\":%" PRId64 ",\"records\":%" PRId64 "}]}",
               (char *)self, file.bytes, file.lines_read);
}

FUNCTION(scan) {
    if (is_set(request, "columns") || is_set(request, "filter"))
        return fail(reply, "unsupported", "a table of lines is only read whole; leave out columns and conditions");
    File file;
    int32_t status = load(self, context, request, &file, reply);
    if (status != AMORO_OK) return status;
    reply->rows = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream,
                                            memcpy(must(malloc(sizeof file)), &file, sizeof file)};
    return AMORO_OK;
}

const AmoroPlugin *amoro_plugin_init(const AmoroHost *host) {
    static const AmoroPlugin plugin = {
        .abi_version = 1,
        .size = sizeof plugin,
        .release = free,
        .formats = formats,
        .detect = detect,
        .open_table = open_table,
        .describe = describe,
        .snapshots = snapshots,
        .files = files,
        .scan = scan,
    };
    return AMORO_HAS(host, read) ? &plugin : NULL;
}

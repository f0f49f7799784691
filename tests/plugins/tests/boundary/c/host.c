/* A host in C. It opens a table of the plugin argv[1] with a table of functions that is shorter or
 * longer than today's, and prints each reply. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "amoro_plugin.h"

static struct {
    AmoroHost known;
    AmoroFunction newer[8];
} host;
static AmoroContext context = {&host.known};
static const AmoroPlugin *plugin;

static AmoroBytes text(const char *json) { return (AmoroBytes){(const uint8_t *)json, strlen(json)}; }

static int32_t keep_context(void *self, AmoroContext *kept, AmoroMessage *request, AmoroMessage *reply) {
    plugin->release(request->object);
    reply->json = text("{\"cancelled\":false,\"newer\":1,"
                       "\"limits\":{\"threads\":1,\"memory\":99999999,\"spill_dir\":\"\",\"newer\":1}}");
    reply->object = kept;
    return AMORO_OK;
}

static void *call(AmoroFunction function, void *self, const char *json) {
    AmoroMessage request = {.json = text(json)}, reply = {0};
    int32_t status = function(self, &context, &request, &reply);
    printf("%d %.*s\n", status, (int)reply.json.length, reply.json.data);
    amoro_message_release(&request);
    amoro_message_release(&reply);
    return reply.object;
}

int main(int count, char **arguments) {
    const AmoroPlugin *(*init)(const AmoroHost *);
    *(void **)&init = dlsym(dlopen(arguments[1], RTLD_NOW), "amoro_plugin_init");
    memset(&host, 0xff, sizeof host); /* Whatever lies beyond the size is no function. */
    memset(&host, 0, offsetof(AmoroHost, open_access));
    host.known.keep_context = keep_context;
    host.known.abi_version = 1;
    host.known.size = offsetof(AmoroHost, open_access);
    if (!strcmp(arguments[2], "newer")) {
        memset(&host.known.open_access, 0, sizeof host.known - host.known.size);
        host.known.abi_version = 9;
        host.known.size = sizeof host;
    }
    plugin = init(&host.known);
    void *table = call(plugin->open_table, NULL, "{\"format\":\"probe\",\"location\":\"/t\",\"options\":{},\"newer\":1}");
    call(plugin->describe, table, "");
    call(plugin->scan, table, "{\"options\":{\"newer\":5}}");
    call(plugin->abort, table, "{\"outputs\":[{\"plan\":\"\",\"task\":0,\"work\":{},\"payload\":{\"version\":1,\"body\":0}}],"
         "\"plan\":{\"version\":1,\"id\":\"\",\"table\":\"\",\"action\":"
         "{\"optimize\":{}},\"allow_partial_commit\":false,\"task_retries\":0,\"tasks\":[]}}");
    call(plugin->describe, table, "{\"cut");
    plugin->release(table);
    return 0;
}

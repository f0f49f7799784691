/* The C example, after the statements in the macro CHANGE have edited its table, `plugin`. */
#define amoro_plugin_init example_init
#include "../../../../../examples/lines/lines.c"
#undef amoro_plugin_init

#define UNUSED __attribute__((unused))

/* What `answers` replies. */
static const char *json;
static int32_t status;

UNUSED FUNCTION(answers) {
    reply->json = (AmoroBytes){(const uint8_t *)json, strlen(json)};
    return status;
}

/* As a plugin of a later release: it uses a newer function of the host only if that is there. */
typedef struct {
    AmoroHost known;
    AmoroFunction newer;
} LaterHost;

const AmoroPlugin *amoro_plugin_init(const AmoroHost *host) {
    static struct {
        AmoroPlugin known;
        AmoroFunction newer[8];
    } later;
    later.known = *example_init(host);
    AmoroPlugin *plugin = &later.known;
    if (host->size >= sizeof(LaterHost)) return NULL;
    CHANGE;
    return plugin;
}

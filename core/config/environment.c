#include "config/environment.h"

#define PREFIX "KAFKA_"

/* What Kafka's scripts read, and what Kubernetes sets for a service that is called kafka. */
static bool is_for_others(const char *name) {
    static const char starts[][24] = {
        "HOME=", "VERSION=", "OPTS=",  "DEBUG=", "HEAP_OPTS=", "GC_LOG_OPTS=",  "LOG4J_",
        "JMX_",  "JVM_",     "TOOLS_", "PORT=",  "PORT_",      "SERVICE_HOST=", "SERVICE_PORT",
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0) return true;
    return false;
}

static const char *key_of(struct arena *arena, struct bytes name) {
    char *key = arena_allocate(arena, name.size + 1), *next = key;
    for (size_t i = 0; i < name.size;) {
        size_t run = 0;
        while (run < 3 && i + run < name.size && name.data[i + run] == '_') run++;
        uint8_t letter = name.data[i];
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
        *next++ = (char)(run > 0 ? "._-"[run - 1] : letter);
        i += MAX(run, 1);
    }
    return key;
}

bool environment_read(struct arena *arena, const char *const *variables,
                      struct properties *properties) {
    for (size_t count = 0; variables != NULL && *variables != NULL; variables++) {
        if (strncmp(*variables, PREFIX, strlen(PREFIX)) != 0) continue;
        const char *name = *variables + strlen(PREFIX), *equals = strchr(name, '=');
        if (equals == NULL || equals == name || is_for_others(name)) continue;
        if (++count > PROPERTIES_COUNT_MAX) return false;
        const char *key = key_of(arena, bytes_make(name, (size_t)(equals - name)));
        *ARENA_PUSH(arena, *properties) = (struct property){key, equals + 1, ENVIRONMENT_LINE};
    }
    return true;
}

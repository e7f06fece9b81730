#include "log/names.h"

enum { FILE_NAME_MAX = 255, FUTURE_TAG_SIZE = 1 + 32 + sizeof "-future" - 1 };

struct path partition_name(const char *topic, int32_t partition) {
    return path_format("%s-%" PRId32, topic, partition);
}

bool partition_name_parse(const char *name, struct bytes *topic, int32_t *partition) {
    static const char legal[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    const char *dash = strrchr(name, '-');
    int64_t number;
    if (dash == NULL || dash == name || name[strspn(name, legal)] != '\0' ||
        !bytes_parse_int64(bytes_of_string(dash + 1), &number) || number > INT32_MAX ||
        (dash[1] == '0' && dash[2] != '\0'))
        return false;
    *topic = bytes_make(name, (size_t)(dash - name));
    *partition = (int32_t)number;
    return true;
}

bool name_has_suffix(const char *name, const char *suffix) {
    size_t size = strlen(name), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(name + size - suffix_size, suffix) == 0;
}

bool future_name_parse(const char *name, struct path *plain) {
    const char *dot = strrchr(name, '.');
    if (dot == NULL || !name_has_suffix(name, "-future")) return false;
    *plain = path_format("%.*s", (int)(dot - name), name);
    return true;
}

struct path tagged_path(const struct volume *volume, const struct log *log, const char *suffix) {
    struct uuid id = uuid_random(volume->env);
    struct path tail = path_format("-%" PRId32 ".%016" PRIx64 "%016" PRIx64 "%s", log->partition,
                                   load_u64(id.bytes), load_u64(id.bytes + 8), suffix);
    int room = FILE_NAME_MAX - (int)strlen(tail.text);
    return path_format("%s/%.*s%s", volume->path, room, log->topic, tail.text);
}

bool future_name_fits(struct bytes topic, int32_t partition) {
    return topic.size + strlen(partition_name("", partition).text) + FUTURE_TAG_SIZE <=
           FILE_NAME_MAX;
}

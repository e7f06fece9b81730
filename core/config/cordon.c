#include "config/cordon.h"

#include "config/text.h"

bool config_set_cordons(struct config *config, struct bytes list) {
    bool is_all = bytes_equal_string(text_trim(list), "*"), is_valid = true;
    for (size_t i = 0; i < config->log_dirs.count; i++) config->log_dir_is_cordoned[i] = is_all;
    for (struct bytes path; !is_all && text_next_item(&list, &path);) {
        while (path.size > 1 && path.data[path.size - 1] == '/') path.size--;
        size_t i = 0;
        while (i < config->log_dirs.count && !bytes_equal_string(path, config->log_dirs.items[i]))
            i++;
        if (i < config->log_dirs.count)
            config->log_dir_is_cordoned[i] = true;
        else
            is_valid = false;
    }
    return is_valid;
}

bool config_is_cordoned(const struct config *config, const char *path) {
    for (size_t i = 0; i < config->log_dirs.count; i++)
        if (config->log_dir_is_cordoned[i] && strcmp(config->log_dirs.items[i], path) == 0)
            return true;
    return false;
}

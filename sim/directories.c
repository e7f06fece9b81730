#include "sim/directories.h"

#include <stdio.h>
#include <stdlib.h>

#include "config/text.h"
#include "sim/run.h"

struct directories directories_of(const struct run *run) {
    struct directories directories = {0};
    const char *given = plan_log_dirs(&run->plan);
    struct bytes rest = bytes_of_string(given != NULL ? given : DATA_DIRECTORY), path;
    while (directories.count < DIRECTORIES_MAX && text_next_item(&rest, &path))
        snprintf(directories.items[directories.count++].text, sizeof(struct name), "%.*s",
                 BYTES_ARG(path));
    return directories;
}

static bool directory_holds(struct host *host, const char *directory, const char *name) {
    struct io_listing *listing = disk_list(host, path_format("%s/%s", directory, name).text);
    free(listing);
    return listing != NULL;
}

struct path replica_directory(struct host *host, const char *partition) {
    struct path found = path_format(DATA_DIRECTORY);
    struct io_listing *root = disk_list(host, "/");
    for (size_t i = 0; root->count > 1 && i < root->count; i++) {
        struct path directory = path_format("/%s", root->entries[i].name);
        if (directory_holds(host, directory.text, partition)) found = directory;
    }
    free(root);
    return found;
}

size_t replica_count_copies(struct host *host, const char *partition) {
    size_t count = 0;
    struct io_listing *root = disk_list(host, "/");
    for (size_t i = 0; i < root->count; i++)
        count += directory_holds(host, path_format("/%s", root->entries[i].name).text, partition);
    free(root);
    return count;
}

bool directories_hold_future(const struct member *member) {
    struct directories directories = directories_of(member->run);
    bool found = false;
    FOR_EACH (directory, directories) {
        struct io_listing *listing = disk_list(member->host, directory->text);
        for (size_t i = 0; listing != NULL && i < listing->count; i++)
            found |= strstr(listing->entries[i].name, "-future") != NULL;
        free(listing);
    }
    return found;
}

bool directories_are_marked(const struct member *member) {
    struct directories directories = directories_of(member->run);
    FOR_EACH (directory, directories) {
        struct path marker = path_format("%s/.kafka_cleanshutdown", directory->text);
        if (disk_read(member->host, marker.text).data == NULL) return false;
    }
    return true;
}

void directories_audit(const struct member *member) {
    struct directories directories = directories_of(member->run);
    if (directories.count == 1) return;
    FOR_EACH (directory, directories) {
        struct io_listing *listing = disk_list(member->host, directory->text);
        for (size_t i = 0; listing != NULL && i < listing->count; i++) {
            const char *name = listing->entries[i].name;
            if (listing->entries[i].is_directory && replica_count_copies(member->host, name) > 1)
                verdict_fail(member->run->verdict, "left-behind",
                             "node %d has a second copy of a replica, %s/%s", member->id,
                             directory->text, name);
        }
        free(listing);
    }
}

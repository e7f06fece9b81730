/* The way into a simulated disk for checkers and tests. */
#include <stdlib.h>

#include "base/fs.h"
#include "io_sim/internal.h"

static const struct contents *host_find_contents(struct host *host, const char *path) {
    const struct inode *inode = tree_find(&host->disk.tree, path);
    return inode != NULL && !inode->is_directory ? &inode->contents : NULL;
}

struct bytes disk_read(struct host *host, const char *path) {
    const struct contents *contents = host_find_contents(host, path);
    return contents != NULL ? contents_view(&contents->written) : (struct bytes){0};
}

struct bytes disk_read_synced(struct host *host, const char *path) {
    const struct contents *contents = host_find_contents(host, path);
    return contents != NULL ? contents_view(&contents->synced) : (struct bytes){0};
}

struct io_listing *disk_list(struct host *host, const char *path) {
    const struct inode *directory = tree_find(&host->disk.tree, path);
    if (directory == NULL || !directory->is_directory) return NULL;
    return inode_fill_listing(directory, must_resize(NULL, inode_listing_size(directory)));
}

static struct inode *tree_ensure(struct tree *tree, const char *path, bool is_directory) {
    struct place place;
    enum status status = tree_resolve(tree, path, &place);
    assert(status == STATUS_OK);
    struct inode *inode = place.inode;
    if (inode == NULL) inode = tree_create(tree, &place, is_directory);
    assert(inode->is_directory == is_directory);
    if (place.parent != NULL) tree_sync_directory(place.parent);
    return inode;
}

void disk_write(struct host *host, const char *path, struct bytes contents) {
    char *prefix = must_copy_string(path);
    for (char *slash = prefix; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        tree_ensure(&host->disk.tree, prefix, true);
    }
    free(prefix);

    /* The contents may be a view of this very file. */
    uint8_t *copy = must_resize(NULL, contents.size);
    if (contents.size > 0) memcpy(copy, contents.data, contents.size);
    struct inode *file = tree_ensure(&host->disk.tree, path, false);
    inode_truncate(file, 0);
    inode_write(file, 0, bytes_make(copy, contents.size));
    contents_sync(&file->contents);
    free(copy);
}

void disk_spoil(struct host *host, const char *path, size_t position, struct bytes bytes) {
    contents_spoil(&tree_find(&host->disk.tree, path)->contents, position, bytes);
}

bool disk_remove(struct host *host, const char *path) {
    struct place place;
    enum status status = tree_resolve(&host->disk.tree, path, &place);
    if (status != STATUS_OK || place.inode == NULL || place.parent == NULL) return false;
    tree_remove(place.inode);
    tree_sync_directory(place.parent);
    return true;
}

void disk_sync(struct host *host) {
    tree_sync_all(&host->disk.tree);
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the directories do. */
static void copy_directory(struct host *host, struct host *source, const char *directory) {
    struct io_listing *listing = disk_list(source, path_format("%s/", directory).text);
    for (size_t i = 0; i < listing->count; i++) {
        struct path path = path_format("%s/%s", directory, listing->entries[i].name);
        if (listing->entries[i].is_directory) {
            copy_directory(host, source, path.text);
        } else {
            disk_write(host, path.text, disk_read(source, path.text));
        }
    }
    free(listing);
}

void disk_copy(struct host *host, struct host *source) {
    struct io_listing *old = disk_list(host, "/");
    for (size_t i = 0; i < old->count; i++) disk_remove(host, old->entries[i].name);
    free(old);
    copy_directory(host, source, "");
}

#include "io_sim/tree.h"

#include <stdlib.h>

#include "io_sim/heap.h"

/* An unsynced change of an inode's name. It reaches the disk whole or not at all. */
struct change {
    struct list_link link;
    struct inode *inode;
    struct inode *from, *to; /* No `from` for a creation, no `to` for a removal. */
    bool replaces;
    bool chosen; /* While a sync works out what it must carry along. */
    char name[];
};

static struct inode *inode_create(struct tree *tree, bool is_directory) {
    struct inode *inode = MUST_NEW(struct inode);
    inode->tree = tree;
    inode->is_directory = is_directory;
    list_push(&tree->inodes, &inode->link);
    return inode;
}

static void inode_free(struct inode *inode) {
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        free(inode->views[view].name);
        free(inode->views[view].children);
    }
    inode->tree->used -= inode->contents.written.size;
    contents_free(&inode->contents);
    list_remove(&inode->link);
    free(inode);
}

/* Where the name is, or would go, among the directory's children. */
static size_t directory_search(const struct inode *directory, enum view view, const char *name) {
    size_t low = 0, high = directory->views[view].child_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const char *found = directory->views[view].children[middle]->views[view].name;
        assert(found != NULL);
        if (strcmp(found, name) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static struct inode *directory_find(const struct inode *directory, enum view view,
                                    const char *name) {
    size_t index = directory_search(directory, view, name);
    if (index == directory->views[view].child_count) return NULL;
    struct inode *child = directory->views[view].children[index];
    return strcmp(child->views[view].name, name) == 0 ? child : NULL;
}

static void inode_detach(struct inode *inode, enum view view) {
    struct inode_view *own = &inode->views[view];
    if (own->parent == NULL) return;
    struct inode_view *parent = &own->parent->views[view];
    size_t index = directory_search(own->parent, view, own->name);
    parent->child_count--;
    memmove(&parent->children[index], &parent->children[index + 1],
            (parent->child_count - index) * sizeof(struct inode *));
    free(own->name);
    own->name = NULL;
    own->parent = NULL;
    inode_unref(inode);
}

/* Takes the inode from its old name, and the new name from its old inode. */
static void inode_attach(struct inode *inode, enum view view, struct inode *directory,
                         const char *name) {
    inode_detach(inode_ref(inode), view);
    struct inode *occupant = directory_find(directory, view, name);
    if (occupant != NULL) inode_detach(occupant, view);

    struct inode_view *parent = &directory->views[view];
    size_t index = directory_search(directory, view, name);
    parent->children = must_reserve(parent->children, &parent->child_capacity,
                                    parent->child_count + 1, sizeof(struct inode *));
    memmove(&parent->children[index + 1], &parent->children[index],
            (parent->child_count - index) * sizeof(struct inode *));
    parent->children[index] = inode;
    parent->child_count++;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the reference taken above keeps it
    inode->views[view].parent = directory;
    inode->views[view].name = must_copy_string(name);
}

static void directory_empty(struct inode *directory, enum view view) {
    struct inode_view *own = &directory->views[view];
    while (own->child_count > 0) inode_detach(own->children[own->child_count - 1], view);
}

struct inode *inode_ref(struct inode *inode) {
    inode->references++;
    return inode;
}

void inode_unref(struct inode *inode) {
    if (inode == NULL || --inode->references > 0) return;
    for (enum view view = 0; view < VIEW_COUNT; view++) directory_empty(inode, view);
    inode_free(inode);
}

void inode_write(struct inode *inode, size_t position, struct bytes data) {
    inode->tree->used -= inode->contents.written.size;
    contents_write(&inode->contents, position, data);
    inode->tree->used += inode->contents.written.size;
}

void inode_truncate(struct inode *inode, size_t size) {
    inode->tree->used = inode->tree->used - inode->contents.written.size + size;
    contents_truncate(&inode->contents, size);
}

size_t inode_listing_size(const struct inode *directory) {
    const struct inode_view *own = &directory->views[VIEW_CURRENT];
    size_t size = sizeof(struct io_listing);
    for (size_t i = 0; i < own->child_count; i++)
        size += sizeof(struct io_entry) + strlen(own->children[i]->views[VIEW_CURRENT].name) + 1;
    return size;
}

struct io_listing *inode_fill_listing(const struct inode *directory, void *memory) {
    const struct inode_view *own = &directory->views[VIEW_CURRENT];
    struct io_listing *listing = memory;
    listing->count = own->child_count;
    char *names = (char *)&listing->entries[listing->count];
    for (size_t i = 0; i < listing->count; i++) {
        const struct inode *child = own->children[i];
        listing->entries[i] =
            (struct io_entry){names, child->is_directory, child->contents.written.size};
        names = stpcpy(names, child->views[VIEW_CURRENT].name) + 1;
    }
    return listing;
}

void tree_init(struct tree *tree) {
    *tree = (struct tree){0};
    tree->root = inode_ref(inode_create(tree, true));
}

void tree_free(struct tree *tree) {
    LIST_FOR_EACH (struct change, change, &tree->journal, link) free(change);
    LIST_FOR_EACH (struct inode, inode, &tree->inodes, link) inode_free(inode);
}

static void place_step(struct place *place, struct inode *directory) {
    struct inode *above = directory->views[VIEW_CURRENT].parent;
    place->parent = NULL;
    if (strcmp(place->name, "..") == 0) {
        place->inode = above != NULL ? above : directory;
    } else if (strcmp(place->name, ".") != 0) {
        place->parent = directory;
        place->inode = directory_find(directory, VIEW_CURRENT, place->name);
    }
}

enum status tree_resolve(struct tree *tree, const char *path, struct place *place) {
    place->parent = NULL;
    place->inode = tree->root;
    if (*path == '\0') return STATUS_NOT_FOUND;
    for (path += strspn(path, "/"); *path != '\0'; path += strspn(path, "/")) {
        if (place->inode == NULL || !place->inode->is_directory) return STATUS_NOT_FOUND;
        size_t size = strcspn(path, "/");
        if (size > NAME_SIZE_MAX) return STATUS_TOO_LARGE;
        memcpy(place->name, path, size);
        place->name[size] = '\0';
        path += size;
        place_step(place, place->inode);
    }
    return STATUS_OK;
}

struct inode *tree_find(struct tree *tree, const char *path) {
    struct place place;
    return tree_resolve(tree, path, &place) == STATUS_OK ? place.inode : NULL;
}

static void journal_add(struct inode *inode, const struct place *target) {
    size_t name_size = target != NULL ? strlen(target->name) : 0;
    struct change *change = must_allocate_zeroed(sizeof *change + name_size + 1);
    struct inode *from = inode->views[VIEW_CURRENT].parent;
    change->inode = inode_ref(inode);
    if (from != NULL) change->from = inode_ref(from);
    if (target != NULL) {
        change->to = inode_ref(target->parent);
        change->replaces = target->inode != NULL;
        memcpy(change->name, target->name, name_size);
    }
    list_push(&inode->tree->journal, &change->link);
}

struct inode *tree_create(struct tree *tree, const struct place *place, bool is_directory) {
    assert(place->inode == NULL);
    struct inode *inode = inode_create(tree, is_directory);
    tree_move(inode, place);
    return inode;
}

void tree_move(struct inode *inode, const struct place *target) {
    journal_add(inode, target);
    inode_attach(inode, VIEW_CURRENT, target->parent, target->name);
}

void tree_remove(struct inode *inode) {
    journal_add(inode, NULL);
    inode_detach(inode, VIEW_CURRENT);
}

/* Takes the change out of the journal. False if it does not reach the disk, which it cannot if the
 * change that had freed its name did not. */
static bool change_settle(struct change *change, bool wanted) {
    bool stored = wanted && (change->to == NULL || change->replaces ||
                             directory_find(change->to, VIEW_SYNCED, change->name) == NULL);
    if (stored && change->to == NULL) inode_detach(change->inode, VIEW_SYNCED);
    if (stored && change->to != NULL)
        inode_attach(change->inode, VIEW_SYNCED, change->to, change->name);
    list_remove(&change->link);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the change holds a reference
    inode_unref(change->inode);
    inode_unref(change->from);
    inode_unref(change->to);
    free(change);
    return stored;
}

static bool change_touches(const struct change *change, const struct inode *directory) {
    return directory != NULL && (change->from == directory || change->to == directory);
}

void tree_sync_directory(struct inode *directory) {
    struct list *journal = &directory->tree->journal;
    /* A move between two directories brings along what came before it in both. */
    for (struct list_link *link = journal->last; link != NULL; link = link->previous) {
        struct change *change = CONTAINER_OF(link, struct change, link);
        change->chosen |= change_touches(change, directory);
        bool spans = change->from != NULL && change->to != NULL && change->from != change->to;
        if (!change->chosen || !spans) continue;
        for (struct list_link *before = link->previous; before != NULL; before = before->previous) {
            struct change *earlier = CONTAINER_OF(before, struct change, link);
            earlier->chosen |=
                change_touches(earlier, change->from) || change_touches(earlier, change->to);
        }
    }
    LIST_FOR_EACH (struct change, change, journal, link)
        if (change->chosen) change_settle(change, true);
}

void tree_sync_all(struct tree *tree) {
    LIST_FOR_EACH (struct change, change, &tree->journal, link) change_settle(change, true);
    LIST_FOR_EACH (struct inode, inode, &tree->inodes, link) contents_sync(&inode->contents);
}

/* Makes the current view of a directory, and of all below it, a copy of the synced one. */
static size_t directory_reload(struct inode *directory, struct fate fate) {
    size_t lost_sectors = 0;
    directory_empty(directory, VIEW_CURRENT);
    for (size_t i = 0; i < directory->views[VIEW_SYNCED].child_count; i++) {
        struct inode *child = directory->views[VIEW_SYNCED].children[i];
        inode_attach(child, VIEW_CURRENT, directory, child->views[VIEW_SYNCED].name);
        child->tree->used -= child->contents.written.size;
        lost_sectors += child->is_directory ? directory_reload(child, fate)
                                            : contents_lose_unsynced(&child->contents, fate, false);
        child->tree->used += child->contents.written.size;
    }
    return lost_sectors;
}

struct tree_losses tree_lose_power(struct tree *tree, struct fate fate) {
    struct tree_losses losses = {0};
    LIST_FOR_EACH (struct change, change, &tree->journal, link)
        losses.changes += !change_settle(change, fate_spares(fate));
    losses.sectors = directory_reload(tree->root, fate);
    return losses;
}

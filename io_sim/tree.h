/* tree.h: the names on a simulated disk, twice: as processes see them and as they are synced. A
 * journal holds the changes that lie between the two. An inode has at most one name in each. */
#pragma once

#include "io_sim/contents.h"

enum { NAME_SIZE_MAX = 255 };

enum view { VIEW_CURRENT, VIEW_SYNCED, VIEW_COUNT };

struct inode {
    struct list_link link;
    struct tree *tree;
    size_t references; /* From its names, the journal, handles and ranges on their way to a peer. */
    bool is_directory, locked;
    struct contents contents;
    struct inode_view {
        struct inode *parent; /* NULL if it has no name. */
        char *name;
        struct inode **children; /* Sorted by name. */
        size_t child_count, child_capacity;
    } views[VIEW_COUNT];
};

struct tree {
    struct inode *root;
    struct list inodes, journal;
    uint64_t used; /* The sum of the files' sizes. */
};

/* Where a path leads. */
struct place {
    struct inode *parent; /* NULL for the root, and after "." or "..". */
    char name[NAME_SIZE_MAX + 1];
    struct inode *inode; /* NULL if the name is free. */
};

void tree_init(struct tree *tree);
void tree_free(struct tree *tree);

/* STATUS_OK if all but the last component exists. */
enum status tree_resolve(struct tree *tree, const char *path, struct place *place);
/* NULL if there is nothing there. */
struct inode *tree_find(struct tree *tree, const char *path);

/* These change the current view. Creating needs a free place; moving replaces what is there. */
struct inode *tree_create(struct tree *tree, const struct place *place, bool is_directory);
void tree_move(struct inode *inode, const struct place *target);
void tree_remove(struct inode *inode);

void tree_sync_directory(struct inode *directory);
void tree_sync_all(struct tree *tree);

struct tree_losses {
    size_t sectors, changes;
};

/* Lets fate pick what reaches the disk, which then becomes the current view. */
struct tree_losses tree_lose_power(struct tree *tree, struct fate fate);

/* These keep tree->used right. */
void inode_write(struct inode *inode, size_t position, struct bytes data);
void inode_truncate(struct inode *inode, size_t size);

struct inode *inode_ref(struct inode *inode);
/* Ignores NULL. */
void inode_unref(struct inode *inode);

size_t inode_listing_size(const struct inode *directory);
struct io_listing *inode_fill_listing(const struct inode *directory, void *memory);

/* list.h: a doubly linked list whose links live inside the elements. Zeroed memory is an empty
 * list, and a zeroed link is in none. */
#pragma once

#include "base/base.h"

struct list_link {
    struct list_link *next, *previous;
    struct list *list; /* The list that holds this link, or NULL. */
};

struct list {
    struct list_link *first, *last;
    size_t count;
};

static inline void list_push(struct list *list, struct list_link *link) {
    assert(link->list == NULL);
    *link = (struct list_link){.previous = list->last, .list = list};
    *(list->last != NULL ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

/* Takes the link out of whichever list holds it, if any does. */
static inline void list_remove(struct list_link *link) {
    struct list *list = link->list;
    if (list == NULL) return;
    *(link->previous != NULL ? &link->previous->next : &list->first) = link->next;
    *(link->next != NULL ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (struct list_link){0};
}

static inline struct list_link *list_pop(struct list *list) {
    struct list_link *link = list->first;
    if (link != NULL) list_remove(link);
    return link;
}

static inline void *list_element(struct list_link *link, size_t offset) {
    return link != NULL ? (char *)link - offset : NULL;
}

/* Each of these gives an element, or NULL. */
#define LIST_ELEMENT(link, type, member) ((type *)list_element(link, offsetof(type, member)))
#define LIST_FIRST(list, type, member) LIST_ELEMENT((list)->first, type, member)
#define LIST_POP(list, type, member) LIST_ELEMENT(list_pop(list), type, member)

/* The body may remove or free `item`, but no other element. */
#define LIST_FOR_EACH(type, item, list, member)                                                    \
    for (__typeof__(type) *item = LIST_FIRST(list, type, member), *item##_next = NULL;             \
         (item) != NULL && (item##_next = LIST_ELEMENT((item)->member.next, type, member), true);  \
         (item) = item##_next)

#include "sim/tap.h"

#include "protocol/frame.h"
#include "protocol/messages/all.h"

struct question {
    int32_t correlation_id;
    int16_t version;
    const struct api_schema *api;
};

struct conversation {
    struct writer partial[2];         /* Of a request, and of a response. */
    ARRAY(struct question) questions; /* Without an answer so far. */
};

static bool tap_spell_request(struct tap *tap, struct conversation *conversation,
                              struct bytes frame, struct arena *arena, struct writer *text) {
    struct reader reader = reader_make(frame);
    struct request_header header;
    if (frame_read_request_header(&reader, &header) != STATUS_OK) return false;
    struct question question = {header.correlation_id, header.request_api_version,
                                api_schema_find(header.request_api_key)};
    *ARRAY_PUSH(arena->env, conversation->questions) = question;

    const struct schema *schema = question.api->request;
    void *body = arena_allocate(arena, schema->size);
    if (message_decode(schema, question.version, &reader, arena, body) != STATUS_OK) return false;
    write_text(text, "%s v%d request %d ", question.api->name, question.version,
               question.correlation_id);
    return message_write_text(text, schema, question.version, body, &tap->style);
}

static bool tap_spell_response(struct tap *tap, struct conversation *conversation,
                               struct bytes frame, struct arena *arena, struct writer *text) {
    struct reader reader = reader_make(frame);
    int32_t id = read_int32(&reader);
    size_t index = 0; /* Those before it were under acks=0. */
    while (index < conversation->questions.count &&
           conversation->questions.items[index].correlation_id != id)
        index++;
    if (index == conversation->questions.count) return false;
    struct question question = conversation->questions.items[index];
    ARRAY_REMOVE(conversation->questions, 0, index + 1);

    const struct schema *schema = question.api->response;
    void *body = arena_allocate(arena, schema->size);
    if (frame_read_response(frame, question.api, question.version, arena, &id, body) != STATUS_OK)
        return false;
    write_text(text, "%s v%d response %d ", question.api->name, question.version, id);
    return message_write_text(text, schema, question.version, body, &tap->style);
}

static struct conversation *tap_conversation(struct tap *tap, uint64_t number) {
    struct env *env = tap->conversations.env;
    struct conversation *conversation = map_get(&tap->conversations, BYTES_OF(number));
    if (conversation != NULL) return conversation;
    conversation = MEMORY_NEW(env, struct conversation);
    conversation->partial[0].env = conversation->partial[1].env = env;
    map_put(&tap->conversations, BYTES_OF(number), conversation);
    return conversation;
}

void tap_receive(struct tap *tap, const struct connection_view *connection, struct bytes data,
                 void (*heard)(void *context, struct bytes text), void *context) {
    struct conversation *conversation = tap_conversation(tap, connection->number);
    struct writer *partial = &conversation->partial[connection->is_caller];
    write_bytes(partial, data);

    struct bytes rest = writer_bytes(partial);
    while (rest.size >= FRAME_PREFIX_SIZE && rest.size - FRAME_PREFIX_SIZE >= load_u32(rest.data)) {
        struct bytes frame = bytes_make(rest.data + FRAME_PREFIX_SIZE, load_u32(rest.data));
        rest = bytes_skip(rest, FRAME_PREFIX_SIZE + frame.size);

        struct arena arena = {.env = partial->env};
        struct writer text = {.env = partial->env};
        bool is_wanted = (connection->is_caller ? tap_spell_response : tap_spell_request)(
            tap, conversation, frame, &arena, &text);
        if (text.size == 0 && tap->style.partition == NULL) {
            write_text(&text, "%zu bytes that do not decode", frame.size);
            is_wanted = true;
        }
        if (is_wanted) heard(context, writer_bytes(&text));
        writer_free(&text);
        arena_free(&arena);
    }
    if (rest.size < partial->size) memmove(partial->data, rest.data, rest.size);
    partial->size = rest.size;
}

void tap_free(struct tap *tap) {
    struct env *env = tap->conversations.env;
    MAP_FOR_EACH (struct conversation, conversation, &tap->conversations) {
        writer_free(&conversation->partial[0]);
        writer_free(&conversation->partial[1]);
        ARRAY_FREE(env, conversation->questions);
        memory_free(env, conversation);
    }
    map_free(&tap->conversations);
}

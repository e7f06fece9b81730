#include "raft/ballot_file.h"

#include "log/guarded.h"

#define BALLOT_FILE_NAME "quorum-state"

enum { BALLOT_FILE_SIZE_MAX = 64 * KIB };

static bool is_one_of(struct bytes text, size_t at, const char *characters) {
    return at < text.size && text.data[at] != '\0' && strchr(characters, text.data[at]) != NULL;
}

/* The keys that we need appear once and hold integers, so this is all the JSON that it takes. */
static bool parse_field(struct bytes text, const char *quoted_key, int32_t min, int32_t *value) {
    size_t key_size = strlen(quoted_key);
    size_t start = 0;
    while (start + key_size <= text.size && memcmp(text.data + start, quoted_key, key_size) != 0)
        start++;
    start += key_size;
    while (is_one_of(text, start, ": \t\r\n")) start++;
    size_t end = start;
    while (is_one_of(text, end, "-0123456789")) end++;
    if (!is_one_of(text, end, ",} \t\r\n")) return false;

    int64_t number;
    if (!bytes_parse_int64(bytes_make(text.data + start, end - start), &number)) return false;
    *value = (int32_t)number;
    return number >= min && number <= INT32_MAX;
}

bool ballot_parse(struct bytes text, struct ballot *ballot) {
    int32_t version;
    return parse_field(text, "\"data_version\"", 0, &version) && version <= 1 &&
           parse_field(text, "\"leaderEpoch\"", 0, &ballot->epoch) &&
           parse_field(text, "\"leaderId\"", NO_NODE, &ballot->leader_id) &&
           parse_field(text, "\"votedId\"", NO_NODE, &ballot->voted_id);
}

bool ballot_file_read(struct task *task, const char *directory, struct ballot *ballot) {
    *ballot = (struct ballot){.leader_id = NO_NODE, .voted_id = NO_NODE};
    struct path path = path_format("%s/" BALLOT_FILE_NAME, directory);
    struct writer text = {.env = task->env};
    enum status status =
        guarded_read(task, directory, BALLOT_FILE_NAME, BALLOT_FILE_SIZE_MAX, &text, NULL);
    if (status == STATUS_OK && !ballot_parse(writer_bytes(&text), ballot))
        status = STATUS_MALFORMED;
    writer_free(&text);
    if (status == STATUS_OK || status == STATUS_NOT_FOUND) return true;

    env_fail(task->env,
             "%s: cannot read this node's epoch and vote: %s. Check the disk. If the file is "
             "damaged, remove it only while the other voters have a leader, and start again.",
             path.text, status_text(status));
    return false;
}

bool ballot_file_write(struct task *task, const char *directory, const struct config *config,
                       struct ballot ballot) {
    struct writer text = {.env = task->env};
    write_text(&text,
               "{\"clusterId\":\"\",\"leaderId\":%" PRId32 ",\"leaderEpoch\":%" PRId32
               ",\"votedId\":%" PRId32 ",\"appliedOffset\":0,\"currentVoters\":[",
               ballot.leader_id, ballot.epoch, ballot.voted_id);
    FOR_EACH (voter, config->voters)
        write_text(&text, "%s{\"voterId\":%" PRId32 "}", voter == config->voters.items ? "" : ",",
                   voter->id);
    write_text(&text, "],\"data_version\":0}");

    enum status status;
    do status = guarded_write(task, directory, BALLOT_FILE_NAME, writer_bytes(&text));
    while (fs_await_space(task, status, directory));
    writer_free(&text);
    if (status == STATUS_OK) return true;
    env_fail(task->env,
             "%s/" BALLOT_FILE_NAME ": cannot save this node's epoch and vote: %s. Check the disk "
             "and start the node again.",
             directory, status_text(status));
    return false;
}

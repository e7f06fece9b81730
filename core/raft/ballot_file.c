#include "raft/ballot_file.h"

#include "log/guarded.h"
#include "log/newer.h"

enum { BALLOT_FILE_SIZE_MAX = 64 * KIB };

static bool is_one_of(struct bytes text, size_t at, const char *characters) {
    return at < text.size && text.data[at] != '\0' && strchr(characters, text.data[at]) != NULL;
}

/* The keys that we need appear once and hold no escapes, so this is all the JSON that it takes.
 * Beyond the end if the key is missing. */
static size_t find_value(struct bytes text, const char *quoted_key) {
    size_t key_size = strlen(quoted_key);
    size_t start = 0;
    while (start + key_size <= text.size && memcmp(text.data + start, quoted_key, key_size) != 0)
        start++;
    start += key_size;
    while (is_one_of(text, start, ": \t\r\n")) start++;
    return start;
}

static bool parse_id(struct bytes text, const char *quoted_key, struct uuid *id) {
    size_t start = find_value(text, quoted_key), size = sizeof(struct uuid_text) - 1;
    return is_one_of(text, start, "\"") && is_one_of(text, start + 1 + size, "\"") &&
           uuid_parse(bytes_make(text.data + start + 1, size), id);
}

static bool parse_field(struct bytes text, const char *quoted_key, int32_t min, int32_t *value) {
    size_t start = find_value(text, quoted_key), end = start;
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
           parse_field(text, "\"votedId\"", NO_NODE, &ballot->voted_id) &&
           (version == 0 || parse_id(text, "\"votedDirectoryId\"", &ballot->voted_directory_id));
}

bool ballot_refuses_newer(struct env *env, const char *path, struct bytes text) {
    int32_t version;
    if (!parse_field(text, "\"data_version\"", 2, &version)) return false;
    newer_refuse(env, path, "its data_version", version);
    return true;
}

bool ballot_file_read(struct task *task, const char *directory, struct ballot *ballot) {
    *ballot = (struct ballot){.leader_id = NO_NODE, .voted_id = NO_NODE};
    struct path path = path_format("%s/" BALLOT_FILE_NAME, directory);
    struct writer text = {.env = task->env};
    enum status status =
        guarded_read(task, directory, BALLOT_FILE_NAME, BALLOT_FILE_SIZE_MAX, &text, NULL);
    if (status == STATUS_OK && !ballot_parse(writer_bytes(&text), ballot))
        status = STATUS_MALFORMED;
    bool is_newer = ballot_refuses_newer(task->env, path.text, writer_bytes(&text));
    writer_free(&text);
    if (is_newer) return false;
    if (status == STATUS_OK || status == STATUS_NOT_FOUND) return true;

    env_fail(task->env,
             "%s: cannot read this node's epoch and vote: %s. Check the disk. If the file is "
             "damaged, remove it only while the other voters have a leader, and start again.",
             path.text, status_text(status));
    return false;
}

static void ballot_print(struct ballot ballot, const struct voter_set *voters,
                         struct writer *text) {
    bool is_dynamic = voters->is_dynamic || !uuid_is_zero(ballot.voted_directory_id);
    write_text(text, "{%s\"leaderId\":%" PRId32 ",\"leaderEpoch\":%" PRId32 ",\"votedId\":%" PRId32,
               is_dynamic ? "" : "\"clusterId\":\"\",", ballot.leader_id, ballot.epoch,
               ballot.voted_id);
    if (is_dynamic) {
        write_text(text, ",\"votedDirectoryId\":\"%s\",\"data_version\":1}",
                   uuid_format(ballot.voted_directory_id).text);
        return;
    }
    write_text(text, ",\"appliedOffset\":0,\"currentVoters\":[");
    FOR_EACH (voter, voters->voters)
        write_text(text, "%s{\"voterId\":%" PRId32 "}", voter == voters->voters.items ? "" : ",",
                   voter->voter_id);
    write_text(text, "],\"data_version\":0}");
}

bool ballot_file_write(struct task *task, const char *directory, const struct voter_set *voters,
                       struct ballot ballot) {
    struct writer text = {.env = task->env};
    ballot_print(ballot, voters, &text);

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

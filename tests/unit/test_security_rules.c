/* Who may do what: the ACLs' verdicts, and a rule for every API. */
#include "tests/unit/support/lab.h"

#include "metadata/record.h"
#include "node/api.h"
#include "security/rules.h"

/* Verdicts */

struct entry {
    enum acl_permission permission;
    enum acl_operation operation;
    const char *name; /* A trailing '+' makes it a prefix. */
    const char *principal, *host;
};

static struct image *image_with(struct env *env, const struct entry *entries, size_t count) {
    struct image *image = image_create(env);
    for (const struct entry *entry = entries; entry < entries + count && entry->name; entry++) {
        size_t size = strcspn(entry->name, "+");
        const struct access_control_entry_record record = {
            uuid_random(env),
            ACL_TOPIC,
            bytes_make(entry->name, size),
            entry->name[size] == '+' ? ACL_PREFIXED : ACL_LITERAL,
            bytes_of_string(entry->principal != NULL ? entry->principal : "User:a"),
            bytes_of_string(entry->host != NULL ? entry->host : "*"),
            (int8_t)entry->operation,
            (int8_t)entry->permission};
        struct writer value = {.env = env};
        metadata_record_encode(&access_control_entry_record_schema, &record, &value);
        assert_int_equal(image_replay(image, writer_bytes(&value), &(struct image_change){0}),
                         STATUS_OK);
        writer_free(&value);
    }
    return image;
}

static void verdicts_follow_kafka(void **state) {
    (void)state;
    static const struct {
        const char *name;
        struct entry entries[2];
        enum acl_operation wanted;
        bool on_topic, if_unlisted_is_open, on_some; /* The topic is "abc". */
    } rows[] = {
        {"no entry", {{0}}, ACL_READ, false, true, false},
        {"literal", {{ACL_ALLOW, ACL_READ, "abc"}}, ACL_READ, true, true, true},
        {"another operation", {{ACL_ALLOW, ACL_READ, "abc"}}, ACL_WRITE, false, false, false},
        {"another topic", {{ACL_ALLOW, ACL_READ, "ab"}}, ACL_READ, false, true, true},
        {"prefix", {{ACL_ALLOW, ACL_ALL, "ab+"}}, ACL_READ, true, true, true},
        {"whole name as prefix", {{ACL_ALLOW, ACL_ALL, "abc+"}}, ACL_READ, true, true, true},
        {"longer prefix", {{ACL_ALLOW, ACL_ALL, "abcd+"}}, ACL_READ, false, true, true},
        {"wildcard", {{ACL_ALLOW, ACL_READ, "*"}}, ACL_READ, true, true, true},
        {"a star is no prefix", {{ACL_ALLOW, ACL_READ, "*+"}}, ACL_READ, false, true, true},
        {"any user", {{ACL_ALLOW, ACL_READ, "abc", "User:*"}}, ACL_READ, true, true, true},
        {"another user", {{ACL_ALLOW, ACL_READ, "abc", "User:b"}}, ACL_READ, false, false, false},
        {"host",
         {{ACL_ALLOW, ACL_READ, "abc", NULL, "0:0:0:0:0:0:0:1"}},
         ACL_READ,
         true,
         true,
         true},
        {"another host", {{ACL_ALLOW, ACL_READ, "abc", NULL, "10.0.0.1"}}, ACL_READ},
        {"range", {{ACL_ALLOW, ACL_READ, "abc", NULL, "::/127"}}, ACL_READ, true, true, true},
        {"denied range",
         {{ACL_ALLOW, ACL_READ, "abc"}, {ACL_DENY, ACL_READ, "abc", NULL, "::/64"}},
         ACL_READ},
        {"another range", {{ACL_ALLOW, ACL_READ, "abc", NULL, "::2/127"}}, ACL_READ},
        {"implied", {{ACL_ALLOW, ACL_DELETE, "abc"}}, ACL_DESCRIBE, true, true, true},
        {"not implied", {{ACL_ALLOW, ACL_CREATE, "abc"}}, ACL_DESCRIBE},
        {"settings",
         {{ACL_ALLOW, ACL_ALTER_CONFIGS, "abc"}},
         ACL_DESCRIBE_CONFIGS,
         true,
         true,
         true},
        {"deny wins", {{ACL_ALLOW, ACL_READ, "abc"}, {ACL_DENY, ACL_ALL, "a+"}}, ACL_READ},
        {"deny all", {{ACL_ALLOW, ACL_READ, "ab+"}, {ACL_DENY, ACL_READ, "*"}}, ACL_READ},
        {"deny one",
         {{ACL_ALLOW, ACL_READ, "abc+"}, {ACL_DENY, ACL_READ, "abc"}},
         ACL_READ,
         .on_some = true},
        {"deny implies nothing",
         {{ACL_ALLOW, ACL_ALL, "*"}, {ACL_DENY, ACL_READ, "abc"}},
         ACL_DESCRIBE,
         true,
         true,
         true},
    };
    struct fixture *fixture = fixture_create(1);
    struct subject subject = {bytes_of_string("User:a"),
                              host_text_of(&(struct io_peer){{[15] = 1}, 16})};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct image *image = image_with(fixture->env, rows[i].entries, COUNT_OF(rows[i].entries));
        bool verdicts[2];
        for (int open = 1; open >= 0; open--) {
            subject.may_use_unlisted = open;
            verdicts[open] = acls_allow(image->acls, &subject, rows[i].wanted, ACL_TOPIC,
                                        bytes_of_string("abc"));
        }
        bool on_some = acls_allow_on_some(image->acls, &subject, rows[i].wanted, ACL_TOPIC);
        if (verdicts[0] != rows[i].on_topic || verdicts[1] != rows[i].if_unlisted_is_open ||
            on_some != rows[i].on_some)
            fail_msg("%s: %d, %d, %d", rows[i].name, verdicts[0], verdicts[1], on_some);
        image_free(image);
    }
    fixture_free(fixture);
}

/* The table */

static void every_api_has_a_rule(void **state) {
    (void)state;
    for (const struct api *api = apis; api < apis + api_count; api++) {
        for (int on_controller = 0; on_controller < 2; on_controller++) {
            if (!api_handler_is_set(on_controller ? &api->on_controller : &api->on_broker))
                continue;
            const struct rule *rule = rule_find(api->schema->key, on_controller);
            if (rule == NULL)
                fail_msg("%s needs a rule in core/security/rules_*.c", api->schema->name);
            else if (rule->on_cluster != 0 && api->fail == NULL)
                assert_non_null(response_field(api->schema, "error_code"));
        }
    }
}

struct any_array {
    ARRAY_FIELDS(uint8_t);
};

/* A message with one element in each array, and "t" in each string. Ids are zero, except where
 * nothing else names the topic. */
static void sample_fill(struct lab *lab, const struct schema *schema, int16_t version,
                        uint8_t *message) {
    memcpy(message, schema->defaults, schema->size);
    bool has_name = false;
    for (size_t i = 0; i < schema->field_count; i++)
        has_name |= schema->fields[i].type == FIELD_STRING &&
                    field_has_version(&schema->fields[i], version);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        if (!field_has_version(field, version)) continue;
        uint8_t *value = message + field->offset;
        if (field->is_array) {
            struct any_array array = {arena_allocate(&lab->arena, field_value_size(field)), 1};
            memcpy(value, &array, sizeof array);
            value = array.items;
        }
        if (field->type == FIELD_STRUCT) sample_fill(lab, field->schema, version, value);
        if (field->type == FIELD_STRING)
            memcpy(value, &(struct bytes){(void *)"t", 1}, sizeof(struct bytes));
        if (field->type == FIELD_UUID && !has_name)
            memcpy(value, &lab_topic(lab, "t")->id, sizeof(struct uuid));
        if (strcmp(field->name, "acks") == 0) memcpy(value, &(int16_t){1}, sizeof(int16_t));
    }
}

/* How many of the message's error codes, at any depth, say that something was denied. */
static int count_denials(const struct schema *schema, const uint8_t *message) {
    int count = 0;
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        struct any_array array = {(uint8_t *)message + field->offset, 1};
        if (field->is_array) memcpy(&array, message + field->offset, sizeof array);
        for (size_t j = 0; field->type == FIELD_STRUCT && j < array.count; j++)
            count += count_denials(field->schema, array.items + j * field_value_size(field));
        int16_t code = 0;
        if (strstr(field->name, "error_code") != NULL)
            memcpy(&code, message + field->offset, sizeof code);
        count += strstr(kafka_error_name(code), "AUTHORIZATION_FAILED") != NULL;
    }
    return count;
}

/* These answer anyone, and leave out what the client may not see. */
static bool denies_nothing(int16_t key, bool on_controller) {
    return key == API_API_VERSIONS || key == API_SASL_HANDSHAKE || key == API_SASL_AUTHENTICATE ||
           key == API_LIST_GROUPS || key == API_LIST_TRANSACTIONS ||
           (key == API_DESCRIBE_CLUSTER && !on_controller);
}

#define SECURED                                                                                    \
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n"              \
    "controller.listener.names=CONTROLLER,OUTER\n"                                                 \
    "listener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT\n"                                   \
    "sasl.enabled.mechanisms=PLAIN\nsasl.mechanism.controller.protocol=PLAIN\n"                    \
    "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "           \
    "username=n password=p user_n=p;\n"

static bool is_ready(struct lab *lab) {
    return lab->nodes[1].is_ready;
}

/* The lab's client makes a topic as a super user, and comes back as nobody, to the one listener or
 * the other. */
static void walk_as_a_stranger(bool on_controller) {
    struct lab *lab = lab_create();
    lab->settings = SECURED "super.users=User:n;User:ANONYMOUS\n";
    lab_launch(lab, 1, 1);
    lab_create_topic(lab, 1, "1");
    process_crash(lab->nodes[1].process);
    rpc_client_close(&lab->nodes[1].client);
    lab->settings = LAB_TEXT(lab, SECURED "super.users=User:n\n%s",
                             on_controller ? "listeners=PLAINTEXT://n1:1,CONTROLLER://:9093,"
                                             "OUTER://n1:9092\n"
                                           : "");
    assert_true(lab_start(lab, 1));
    assert_true(lab_await(lab, is_ready) < LAB_NEVER_MS);

    for (const struct api *api = apis; api < apis + api_count; api++) {
        const struct api_schema *schema = api->schema;
        if (!api_handler_is_set(on_controller ? &api->on_controller : &api->on_broker)) continue;
        for (int16_t version = schema->version_min; version <= api_version_max(api); version++) {
            /* The quorum's Fetch has no error code before version 7, and no sender before 12. */
            if (on_controller && schema == &fetch_api && version < 7) continue;
            uint8_t *request = arena_allocate(&lab->arena, schema->request->size);
            sample_fill(lab, schema->request, version, request);
            const uint8_t *response = lab_call(lab, 1, schema, version, request);
            /* These two versions have no field for it, and so get an empty answer. */
            bool is_mute = schema == &describe_log_dirs_api && version < 3;
            if (response == NULL)
                fail_msg("%s v%d: no answer", schema->name, version);
            else if ((count_denials(schema->response, response) == 0) !=
                     (is_mute || denies_nothing(schema->key, on_controller)))
                fail_msg("%s v%d: the wrong verdict for a stranger", schema->name, version);
        }
    }
    lab_free(lab);
}

static void a_broker_denies_a_stranger_everything(void **state) {
    (void)state;
    walk_as_a_stranger(false);
}

static void a_controller_denies_a_stranger_everything(void **state) {
    (void)state;
    walk_as_a_stranger(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verdicts_follow_kafka),
        cmocka_unit_test(every_api_has_a_rule),
        cmocka_unit_test(a_broker_denies_a_stranger_everything),
        cmocka_unit_test(a_controller_denies_a_stranger_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

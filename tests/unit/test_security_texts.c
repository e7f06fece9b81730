/* The small languages of security: JAAS entries, principal rules, --add-scram and SCRAM. */
#include "tests/unit/support/fixture.h"

#include "security/bootstrap.h"
#include "security/jaas.h"
#include "security/principal_rules.h"
#include "security/scram.h"

static void expect_text(const char *row, struct bytes actual, const char *expected) {
    if ((actual.data == NULL) != (expected == NULL) || !bytes_equal_string(actual, expected))
        fail_msg("%s: %.*s", row, BYTES_ARG(actual));
}

static void read_jaas(struct task *task, struct arena *arena) {
    (void)task;
    static const struct {
        const char *text, *last_value, *problem;
    } rows[] = {
        {"m required a=b;", "b"},
        {" m\tOPTIONAL\n a = \"x y;=\" b='it\\'s \\101\\n\\\\' ; ", "it's A\n\\"},
        {"m required /* a=1 */ a=\"\" // b=2\n;", ""},
        {"m required a=\"//not a comment\";", "//not a comment"},
        {"", NULL, "name of a login module"},
        {"m a=b;", NULL, "a flag"},
        {"m required a=b", NULL, "semicolon"},
        {"m required a;", NULL, "each option"},
        {"m required a=\"b;", NULL, "each option"},
        {"m required a=\"b\\", NULL, "each option"},
        {"m required; n required;", NULL, "only one"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct jaas jaas;
        const char *problem = jaas_parse(bytes_of_string(rows[i].text), arena, &jaas);
        if (problem == NULL)
            expect_text(rows[i].text, ARRAY_LAST(jaas.options).value, rows[i].last_value);
        else if (rows[i].problem == NULL || strstr(problem, rows[i].problem) == NULL)
            fail_msg("%s: %s", rows[i].text, problem);
    }
}

static void map_subjects(struct task *task, struct arena *arena) {
    (void)task;
    static const char subject[] = "CN=Ann,OU=Ops/1,O=Shop";
    static const struct {
        const char *rules, *name;
        bool is_malformed;
    } rows[] = {
        {"DEFAULT", subject},
        {"RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L", "ann@ops/1"},
        {"RULE:CN=Ann/part/ , RULE:.*OU=Ops\\/(\\d).*/a\\/$1$5/U,DEFAULT", "A/1$5"},
        {"RULE:CN=(x)?([^,]{1,9}),.*/$1$2/", "Ann"},
        {"RULE:CN=Bob.*/bob/", NULL},
        {"", .is_malformed = true},
        {"RULE:a/b", .is_malformed = true},
        {"RULE:a/b/X", .is_malformed = true},
        {"RULE:(/b/", .is_malformed = true},
        {"DEFAULT,", .is_malformed = true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *problem;
        const struct principal_rules *rules =
            principal_rules_parse(bytes_of_string(rows[i].rules), arena, &problem);
        if ((rules == NULL) != rows[i].is_malformed) fail_msg("%s: %s", rows[i].rules, problem);
        if (rules != NULL)
            expect_text(rows[i].rules,
                        principal_rules_apply(rules, bytes_of_string(subject), arena),
                        rows[i].name);
    }
}

static void read_credentials(struct task *task, struct arena *arena) {
    static const struct {
        const char *text, *problem;
    } rows[] = {
        {"SCRAM-SHA-512=[name=\"a\",salt=\"cw==\",saltedpassword=\"cw==\",iterations=16384]"},
        {"PLAIN=[name=a,password=b]", "must be like"},
        {"SCRAM-SHA-256", "must be like"},
        {"SCRAM-SHA-256=[", "must be like"},
        {"SCRAM-SHA-256=[password=b]", "needs a name"},
        {"SCRAM-SHA-256=[name=a]", "either a password"},
        {"SCRAM-SHA-256=[name=a,saltedpassword=cw==]", "with its salt"},
        {"SCRAM-SHA-256=[name=a,password=b,salt=c]", "base64"},
        {"SCRAM-SHA-256=[name=a,password=b,iterations=4095]", "from 4096"},
        {"SCRAM-SHA-256=[name=a,password=b,c]", "its keys"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct user_scram_credential_record credential;
        const char *problem =
            bootstrap_parse(task, bytes_of_string(rows[i].text), arena, &credential);
        if (problem == NULL ? rows[i].problem != NULL
                            : rows[i].problem == NULL || strstr(problem, rows[i].problem) == NULL)
            fail_msg("%s: %s", rows[i].text, problem);
    }
}

/* A proof is good for the one exchange that it was made in. */
static void replay_a_proof(struct task *task, struct arena *arena) {
    struct user_scram_credential_record credential;
    assert_null(bootstrap_parse(task, bytes_of_string("SCRAM-SHA-256=[name=a,password=b]"), arena,
                                &credential));
    struct scram client = {MECHANISM_SCRAM_256, arena, bytes_of_string("a,b=c")};
    struct scram server = {MECHANISM_SCRAM_256, arena}, later = server;
    struct bytes first = scram_write_first(&client), salt, answer;
    int32_t iterations;
    assert_null(scram_read_first(&server, first));
    expect_text("the user", server.user, "a,b=c");
    assert_true(
        scram_read_challenge(&client, scram_challenge(&server, &credential), &salt, &iterations));
    struct scram_key salted =
        scram_salt_password(task, MECHANISM_SCRAM_256, bytes_of_string("b"), salt, iterations);
    struct bytes proof = scram_prove(&client, scram_key_bytes(&salted));
    assert_null(scram_check_proof(&server, proof, &answer));
    assert_true(scram_check_signature(&client, answer));
    assert_false(scram_check_signature(&client, bytes_of_string("v=")));

    assert_null(scram_read_first(&later, first));
    scram_challenge(&later, &credential);
    assert_non_null(strstr(scram_check_proof(&later, proof, &answer), "another nonce"));
}

static void refuse_first_messages(struct task *task, struct arena *arena) {
    (void)task;
    static const char *const messages[] = {
        "",           "n,,",         "n,,n=a",         "n,,n=,r=x",
        "n,,n=a,r=",  "n,,n=a=,r=x", "n,a=b,n=a,r=x",  "p=tls-unique,,n=a,r=x",
        "n,,r=x,n=a", "n",           "n,,m=e,n=a,r=x", "n,,n=a,r=x,tokenauth=true"};
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        struct scram scram = {MECHANISM_SCRAM_256, arena};
        if (scram_read_first(&scram, bytes_of_string(messages[i])) == NULL)
            fail_msg("%s: accepted", messages[i]);
    }
}

struct story {
    void (*run)(struct task *task, struct arena *arena);
};

static void story_run(struct task *task, void *story) {
    struct arena arena = {.env = task->env};
    ((struct story *)story)->run(task, &arena);
    arena_free(&arena);
}

static void test_story(void **state) {
    struct fixture *fixture = fixture_create(1);
    fixture_run(fixture, story_run, *state);
    fixture_free(fixture);
}

#define STORY(function)                                                                            \
    {                                                                                              \
#function, test_story, .initial_state = &(struct story) {                                  \
            function                                                                               \
        }                                                                                          \
    }

int main(void) {
    const struct CMUnitTest tests[] = {STORY(read_jaas), STORY(map_subjects),
                                       STORY(read_credentials), STORY(replay_a_proof),
                                       STORY(refuse_first_messages)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

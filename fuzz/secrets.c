/* The input is the value of sasl.jaas.config, of ssl.principal.mapping.rules, of --add-scram and of
 * one of max.connections.per.ip.overrides, each in turn. Its last line is also the subject that the
 * rules are tried on. */
#include "base/writer.h"
#include "config/address.h"
#include "fuzz/support/target.h"
#include "security/bootstrap.h"
#include "security/jaas.h"
#include "security/principal_rules.h"
#include "security/scram.h"

static void seed(struct workshop *workshop) {
    static const char *const texts[] = {
        "a.Module required /* c */ name=value 'two words'=\"q\\\"\\101\\n\" // d\n;",
        "RULE:^CN=(.*?),OU=(x)?.*$/$1\\/$2$7/L, RULE:(a+)+b/$0/U,DEFAULT\nCN=Ab,OU=c",
        "SCRAM-SHA-512=[name=\"a\",salt=\"c2FsdA==\",saltedpassword=c2FsdA==,iterations=8192]",
        "SCRAM-SHA-256=[name=a,password=b]",
        "10.0.0.1:5",
        "[fe80::1:2]:0",
        "::ffff:1.2.3.4:7",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        workshop_add_seed(workshop, bytes_of_string(texts[i]));
}

static void write_quoted(struct writer *text, struct bytes value) {
    write_text(text, " \"");
    for (size_t i = 0; i < value.size; i++) write_text(text, "\\%03o", value.data[i]);
    write_text(text, "\"");
}

/* What has been read, written out with every byte escaped, reads the same. */
static void try_jaas(struct bytes input, struct arena *arena) {
    struct jaas first, second;
    if (jaas_parse(input, arena, &first) != NULL) return;
    struct writer text = {.env = arena->env};
    write_text(&text, "m optional");
    FOR_EACH (option, first.options) {
        write_quoted(&text, option->name);
        write_text(&text, "=");
        write_quoted(&text, option->value);
    }
    write_text(&text, ";");
    require(jaas_parse(writer_bytes(&text), arena, &second) == NULL &&
                second.options.count == first.options.count,
            "an entry cannot be read back");
    for (size_t i = 0; i < first.options.count; i++)
        require(bytes_equal(first.options.items[i].name, second.options.items[i].name) &&
                    bytes_equal(first.options.items[i].value, second.options.items[i].value),
                "an option reads back differently");
    writer_free(&text);
}

static void try_rules(struct bytes input, struct arena *arena) {
    size_t end = input.size;
    while (end > 0 && input.data[end - 1] != '\n') end--;
    const char *problem = NULL;
    const struct principal_rules *rules =
        principal_rules_parse(bytes_make(input.data, end), arena, &problem);
    require((rules == NULL) == (problem != NULL), "rules were refused without a reason");
    if (rules != NULL) principal_rules_apply(rules, bytes_skip(input, end), arena);
}

/* Both spellings of an address lead back to it. */
static void try_address(struct bytes input) {
    struct address address, again;
    int64_t count;
    if (!address_parse_count(input, &address, &count)) return;
    const struct address_text spellings[] = {address_print_long(address_bytes(&address)),
                                             address_print_short(address_bytes(&address))};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        require(address_parse(bytes_of_string(spellings[i].text), &again) &&
                    bytes_equal(address_bytes(&again), address_bytes(&address)),
                "an address reads back differently");
}

static void try_all(struct task *task, void *argument) {
    struct bytes input = *(struct bytes *)argument;
    struct arena arena = {.env = task->env};
    try_jaas(input, &arena);
    try_rules(input, &arena);
    try_address(input);
    struct user_scram_credential_record credential;
    if (bootstrap_parse(task, input, &arena, &credential) == NULL)
        require(credential.name.size > 0 && mechanism_is_scram(credential.mechanism) &&
                    credential.iterations >= SCRAM_ITERATIONS_MIN && credential.stored_key.size > 0,
                "a credential is incomplete");
    arena_free(&arena);
}

static void run(struct sandbox *sandbox, struct bytes input) {
    sandbox_run(sandbox, try_all, &input);
}

const struct fuzz_target fuzz_target = {
    .aims = "core/security/jaas.c core/security/principal_rules.c core/config/address.c",
    seed,
    mutate_text,
    .run = run};

/* What io_tls.h promises, with the encryption on the core thread and on network threads. */
#include <openssl/pem.h>
#include <openssl/x509.h>

#include "base/io_tls.h"
#include "tests/unit/support/contract.h"

/* A new key and its own certificate, as PEM. */
static BIO *identity_make(void) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"contract", -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
    BIO *text = BIO_new(BIO_s_mem());
    PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL);
    PEM_write_bio_X509(text, certificate);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return text;
}

/* The certificate names no host, so a client that checks for one refuses it. */
static struct pair tls_pair_open(struct task *task, unsigned version, bool checks_host_name) {
    struct io *io = task->env->io;
    BIO *identity = identity_make();
    char *text, problem[TLS_PROBLEM_MAX] = "";
    size_t size = (size_t)BIO_get_mem_data(identity, &text);
    struct tls_store store = {"the store", bytes_make(text, size), ""};
    struct tls_settings settings = {
        store, store, version, version, "", TLS_CLIENT_REQUIRED, checks_host_name};
    struct tls_context *context = io->tls->load(io, &settings, problem);
    BIO_free(identity);
    assert_string_equal(problem, "");
    struct pair pair = pair_open(task, "127.0.0.1");
    io->tls->begin(io, pair.client, context, "127.0.0.1");
    io->tls->begin(io, pair.server, context, NULL);
    io->tls->release(io, context);
    return pair;
}

static void greet(struct task *task, struct aside *greeting, io_handle socket) {
    static const struct io_part hello = {(const uint8_t *)"hello", 5};
    aside_start(task, greeting,
                (struct io_op){.kind = IO_SEND, .handle = socket, .send = {&hello, 1}});
}

struct pair tls_pair_establish(struct task *task, unsigned version) {
    struct pair pair = tls_pair_open(task, version, false);
    struct aside greeting;
    greet(task, &greeting, pair.client);
    expect_stream(task, pair.server, bytes_of_string("hello"));
    assert_int_equal(aside_wait(task, &greeting), STATUS_OK);
    return pair;
}

static void tls_names_the_peer_and_ends_cleanly(struct task *task, void *directory) {
    (void)directory;
    for (unsigned version = TLS_VERSION_1_2; version <= TLS_VERSION_1_3; version++) {
        struct pair pair = tls_pair_establish(task, version);
        char subject[TLS_SUBJECT_MAX];
        struct io *io = task->env->io;
        assert_int_equal(io->tls->subject(io, pair.server, subject), STATUS_OK);
        assert_string_equal(subject, "CN=contract");
        assert_int_equal(send_text(task, pair.server, "farewell"), STATUS_OK);
        fs_close(task->env, &pair.server);
        expect_stream(task, pair.client, bytes_of_string("farewell"));
        expect_end(task, pair.client, STATUS_CLOSED);
        pair_close(task, &pair);
    }
}

static void a_failed_handshake_ends_every_operation(struct task *task, void *directory) {
    (void)directory;
    task->env->io->log_level = LOG_ERROR;
    struct pair pair = tls_pair_open(task, TLS_VERSION_1_3, true);
    struct aside greeting, answer;
    uint8_t byte;
    greet(task, &greeting, pair.client);
    aside_start(task, &answer,
                (struct io_op){.kind = IO_RECEIVE, .handle = pair.client, .read = {&byte, 1}});
    expect_end(task, pair.server, STATUS_DENIED);
    assert_int_equal(aside_wait(task, &greeting), STATUS_DENIED);
    assert_int_equal(aside_wait(task, &answer), STATUS_DENIED);
    pair_close(task, &pair);
}

static void a_handshake_can_be_cancelled(struct task *task, void *directory) {
    (void)directory;
    struct pair pair = tls_pair_open(task, TLS_VERSION_1_3, false);
    struct aside greeting;
    greet(task, &greeting, pair.client);
    assert_int_equal(aside_cancel(task, &greeting), STATUS_CANCELLED);
    pair_close(task, &pair);
}

static void tls_sends_mix_memory_and_ranges(struct task *task, void *directory) {
    expect_mixed_sends(task, directory, tls_pair_establish(task, TLS_VERSION_1_3));
}

static void cancelled_tls_receives_lose_nothing(struct task *task, void *directory) {
    (void)directory;
    expect_cancels_to_lose_nothing(task, tls_pair_open(task, TLS_VERSION_1_3, false));
}

static void a_stuck_send_lets_receives_by(struct task *task, void *directory) {
    (void)directory;
    uint8_t *data = random_bytes(task, MIB);
    struct pair pair = tls_pair_establish(task, TLS_VERSION_1_3);
    struct io_part part = {data, MIB};
    struct aside send;
    for (size_t sent = 0;; sent += send.result.size) {
        assert_true(sent < 256 * MIB);
        aside_start(task, &send,
                    (struct io_op){.kind = IO_SEND, .handle = pair.server, .send = {&part, 1}});
        signal_wait(task, &send.done, 50);
        if (send.completions == 0) break;
        assert_int_equal(send.result.status, STATUS_OK);
    }
    assert_int_equal(send_text(task, pair.client, "still heard"), STATUS_OK);
    expect_stream(task, pair.server, bytes_of_string("still heard"));
    if (send.completions == 0) aside_cancel(task, &send);
    pair_close(task, &pair);
    memory_free(task->env, data);
}

static void tls_stops_at_the_end_of_a_file(struct task *task, void *directory) {
    io_handle file = file_with(task, inside(directory, "file"), bytes_of_string("short"));
    for (int cold = 0; cold < 2; cold++) {
        struct pair pair = tls_pair_establish(task, TLS_VERSION_1_3);
        struct io_part parts[] = {{(const uint8_t *)"too ", 4},
                                  {.file = file, .size = 6, .cold = cold},
                                  {(const uint8_t *)"never", 5}};
        assert_int_equal(send_all(task, pair.server, parts, 3), STATUS_IO_ERROR);
        fs_close(task->env, &pair.server);
        expect_stream(task, pair.client, bytes_of_string("too "));
        expect_end(task, pair.client, STATUS_CLOSED);
        pair_close(task, &pair);
    }
    fs_close(task->env, &file);
}

#define ON_EITHER_THREAD(task) ON_REAL(task), ON_THREADS(task)

int contract_check_tls(void) {
    const struct CMUnitTest tests[] = {
        ON_EITHER_THREAD(tls_names_the_peer_and_ends_cleanly),
        ON_EITHER_THREAD(a_failed_handshake_ends_every_operation),
        ON_EITHER_THREAD(a_handshake_can_be_cancelled),
        ON_EITHER_THREAD(tls_sends_mix_memory_and_ranges),
        ON_EITHER_THREAD(cancelled_tls_receives_lose_nothing),
        ON_EITHER_THREAD(a_stuck_send_lets_receives_by),
        ON_EITHER_THREAD(tls_stops_at_the_end_of_a_file),
    };
    return cmocka_run_group_tests_name("TLS", tests, NULL, NULL);
}

/* Turns a listener's keys, certificates and settings into a context for OpenSSL. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "config/text.h"
#include "io_real/tls.h"

enum { CIPHER_LIST_MAX = 4 * KIB };

const char *tls_take_reason(void) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason != NULL ? reason : "no reason given";
}

/* Always false. */
PRINTF_LIKE(2, 3)
static bool complain(char problem[TLS_PROBLEM_MAX], const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, TLS_PROBLEM_MAX, format, arguments);
    va_end(arguments);
    return false;
}

/* What a store holds. With a key, the first certificate is the key's. */
struct haul {
    EVP_PKEY *key;
    STACK_OF(X509) * certificates;
};

static void haul_free(struct haul *haul) {
    EVP_PKEY_free(haul->key);
    sk_X509_pop_free(haul->certificates, X509_free);
}

/* In server.properties a PEM text loses its line breaks, so they are put back. */
static BIO *pem_open(struct bytes text) {
    static const char dashes[] = "-----";
    BIO *lines = BIO_new(BIO_s_mem());
    bool in_label = false;
    while (text.size > 0) {
        if (text_starts_with(text, dashes)) {
            BIO_puts(lines, in_label ? "-----\n" : "\n-----");
            in_label = !in_label;
            text = bytes_skip(text, strlen(dashes));
            continue;
        }
        if (in_label || text.data[0] > ' ') BIO_write(lines, text.data, 1);
        text = bytes_skip(text, 1);
    }
    return lines;
}

static bool pem_read(const struct tls_store *store, bool wants_key, struct haul *haul,
                     char problem[TLS_PROBLEM_MAX]) {
    BIO *lines = pem_open(store->contents);
    for (X509 *next; (next = PEM_read_bio_X509(lines, NULL, NULL, (void *)"")) != NULL;)
        sk_X509_push(haul->certificates, next);
    BIO_free(lines);
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return complain(problem, "%s has a damaged certificate: %s", store->name,
                        tls_take_reason());
    ERR_clear_error();
    if (!wants_key) return true;

    /* As it stands first, because a key in OpenSSL's old encryption has lines of headers. */
    BIO *sources[] = {BIO_new_mem_buf(store->contents.data, (int)store->contents.size),
                      pem_open(store->contents)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (haul->key == NULL)
            haul->key = PEM_read_bio_PrivateKey(sources[i], NULL, NULL, (void *)store->password);
        BIO_free(sources[i]);
    }
    ERR_clear_error();
    return haul->key != NULL ||
           complain(problem, "%s has no private key, or none that ssl.key.password opens",
                    store->name);
}

static bool pkcs12_read(const struct tls_store *store, struct haul *haul,
                        char problem[TLS_PROBLEM_MAX]) {
    const uint8_t *next = store->contents.data;
    PKCS12 *archive = d2i_PKCS12(NULL, &next, (long)store->contents.size);
    if (archive == NULL) return complain(problem, "%s is neither PEM nor PKCS#12", store->name);
    X509 *own = NULL;
    bool is_open = PKCS12_parse(archive, store->password, &haul->key, &own, &haul->certificates);
    PKCS12_free(archive);
    if (own != NULL) sk_X509_unshift(haul->certificates, own);
    return is_open ||
           complain(problem,
                    "cannot open %s: %s. Check its password, and that it does not use RC2, as "
                    "files from Java 8 may",
                    store->name, tls_take_reason());
}

static bool store_read(const struct tls_store *store, bool wants_key, struct haul *haul,
                       char problem[TLS_PROBLEM_MAX]) {
    static const char pem[] = "-----BEGIN ";
    const uint32_t jks_magic = 0xfeedfeed, jceks_magic = 0xcececece;
    struct bytes contents = store->contents;
    *haul = (struct haul){.certificates = sk_X509_new_null()};
    uint32_t magic = contents.size >= sizeof magic ? load_u32(contents.data) : 0;
    if (magic == jks_magic || magic == jceks_magic)
        return complain(problem,
                        "%s is in a format of Java's own. Convert it with `keytool -importkeystore "
                        "-srckeystore %s -destkeystore %s.p12 -deststoretype PKCS12`, and name "
                        "that file instead",
                        store->name, store->name, store->name);
    if (!(memmem(contents.data, contents.size, pem, strlen(pem)) != NULL
              ? pem_read(store, wants_key, haul, problem)
              : pkcs12_read(store, haul, problem)))
        return false;
    if (wants_key && haul->key == NULL)
        return complain(problem, "%s has no private key", store->name);
    return sk_X509_num(haul->certificates) > 0 ||
           complain(problem, "%s has no certificate", store->name);
}

static bool set_identity(SSL_CTX *openssl, const struct tls_store *store,
                         char problem[TLS_PROBLEM_MAX]) {
    if (store->contents.size == 0) return true;
    struct haul haul;
    bool is_set = store_read(store, true, &haul, problem);
    X509 *own = is_set ? sk_X509_shift(haul.certificates) : NULL;
    if (is_set && SSL_CTX_use_cert_and_key(openssl, own, haul.key, haul.certificates, 1) != 1)
        is_set = complain(problem, "cannot use the key in %s with its first certificate: %s",
                          store->name, tls_take_reason());
    X509_free(own);
    haul_free(&haul);
    return is_set;
}

static bool set_trust(SSL_CTX *openssl, const struct tls_store *store,
                      char problem[TLS_PROBLEM_MAX]) {
    if (store->contents.size == 0)
        return SSL_CTX_set_default_verify_paths(openssl) == 1 ||
               complain(problem, "cannot read the system's authorities: %s", tls_take_reason());
    struct haul haul;
    bool is_set = store_read(store, false, &haul, problem);
    X509_STORE *trusted = SSL_CTX_get_cert_store(openssl);
    /* As in Java, each of them is trusted for itself, whoever signed it. */
    X509_STORE_set_flags(trusted, X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; is_set && i < sk_X509_num(haul.certificates); i++)
        is_set = X509_STORE_add_cert(trusted, sk_X509_value(haul.certificates, i)) == 1 ||
                 complain(problem, "cannot trust %s: %s", store->name, tls_take_reason());
    haul_free(&haul);
    return is_set;
}

/* OpenSSL has a list for each version, and names of its own. A version with no suite is off. */
static bool set_ciphers(SSL_CTX *openssl, const char *suites, unsigned *versions,
                        char problem[TLS_PROBLEM_MAX]) {
    if (suites[0] == '\0') return true;
    char older[CIPHER_LIST_MAX] = "", newer[CIPHER_LIST_MAX] = "", standard[128];
    for (struct bytes rest = bytes_of_string(suites), item; text_next_item(&rest, &item);) {
        snprintf(standard, sizeof standard, "%.*s", BYTES_ARG(item));
        const char *name = OPENSSL_cipher_name(standard);
        if (strcmp(name, "(NONE)") == 0 || strstr(standard, "_NULL_") != NULL ||
            strstr(standard, "_anon_") != NULL)
            return complain(problem, "%s in ssl.cipher.suites is unknown or protects nothing",
                            standard);
        char *list = strcmp(name, standard) == 0 ? newer : older;
        size_t size = strlen(list);
        if (size + strlen(name) + 2 > CIPHER_LIST_MAX)
            return complain(problem, "ssl.cipher.suites is too long");
        snprintf(list + size, CIPHER_LIST_MAX - size, "%s%s", size > 0 ? ":" : "", name);
    }
    if (older[0] == '\0') *versions &= ~(unsigned)TLS_VERSION_1_2;
    if (newer[0] == '\0') *versions &= ~(unsigned)TLS_VERSION_1_3;
    if (*versions == 0)
        return complain(problem, "ssl.cipher.suites has none for ssl.enabled.protocols");
    return ((older[0] == '\0' || SSL_CTX_set_cipher_list(openssl, older) == 1) &&
            SSL_CTX_set_ciphersuites(openssl, newer) == 1) ||
           complain(problem, "cannot use ssl.cipher.suites: %s", tls_take_reason());
}

static int version_max(unsigned versions) {
    return (versions & TLS_VERSION_1_3) != 0 ? TLS1_3_VERSION : TLS1_2_VERSION;
}

struct tls_context *tls_load(struct io *io, const struct tls_settings *settings,
                             char problem[TLS_PROBLEM_MAX]) {
    (void)io;
    ERR_clear_error();
    SSL_CTX *openssl = SSL_CTX_new(TLS_method());
    unsigned versions = settings->versions;
    if (openssl == NULL) complain(problem, "OpenSSL cannot start: %s", tls_take_reason());
    if (openssl == NULL || !set_identity(openssl, &settings->identity, problem) ||
        !set_trust(openssl, &settings->trust, problem) ||
        !set_ciphers(openssl, settings->cipher_suites, &versions, problem)) {
        SSL_CTX_free(openssl);
        return NULL;
    }
    SSL_CTX_set_min_proto_version(openssl, (versions & TLS_VERSION_1_2) != 0 ? TLS1_2_VERSION
                                                                             : TLS1_3_VERSION);
    SSL_CTX_set_max_proto_version(openssl, version_max(versions));
    /* Frames have sizes, so a cut cannot pass for an end. No session is resumed, so that each
     * connection is judged by the certificates of its own day. */
    SSL_CTX_set_options(openssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION |
                                     SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(openssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(openssl, 0);
    SSL_CTX_set_mode(openssl, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(openssl, 1);

    struct tls_context *context = checked_zeroed(sizeof *context);
    *context = (struct tls_context){openssl, 1, settings->client_auth, settings->checks_host_name,
                                    version_max(versions & settings->outbound_versions)};
    context->wire_method = tls_wire_method();
    return context;
}

void tls_release(struct io *io, struct tls_context *context) {
    (void)io;
    if (--context->references > 0) return;
    SSL_CTX_free(context->openssl);
    BIO_meth_free(context->wire_method);
    free(context);
}

/* Prints a certificate's subject as Java does, since that is what ACLs and super.users name.
 * OpenSSL's own form of RFC 2253 has more keywords and escapes other characters. */
#include "io_real/tls.h"

/* NULL for an attribute that goes by its number. */
static const char *keyword_of(const ASN1_OBJECT *type) {
    switch (OBJ_obj2nid(type)) {
    case NID_commonName: return "CN";
    case NID_localityName: return "L";
    case NID_stateOrProvinceName: return "ST";
    case NID_organizationName: return "O";
    case NID_organizationalUnitName: return "OU";
    case NID_countryName: return "C";
    case NID_streetAddress: return "STREET";
    case NID_domainComponent: return "DC";
    case NID_userId: return "UID";
    default: return NULL;
    }
}

static bool print_text(BIO *out, const ASN1_STRING *value) {
    uint8_t *text = NULL;
    int size = ASN1_STRING_to_UTF8(&text, value), first = 0, last = size - 1;
    while (first < size && (text[first] == ' ' || text[first] == '\r')) first++;
    while (last >= 0 && (text[last] == ' ' || text[last] == '\r')) last--;
    for (int i = 0; i < size; i++) {
        if (text[i] == '\0')
            BIO_puts(out, "\\00");
        else if (i < first || i > last || strchr(",=+<>#;\"\\", text[i]) != NULL)
            BIO_printf(out, "\\%c", text[i]);
        else
            BIO_write(out, &text[i], 1);
    }
    OPENSSL_free(text);
    return size >= 0;
}

static bool print_encoding(BIO *out, const ASN1_STRING *value) {
    uint8_t *encoded = NULL;
    int size = i2d_ASN1_PRINTABLE(value, &encoded);
    BIO_puts(out, "#");
    for (int i = 0; i < size; i++) BIO_printf(out, "%02x", encoded[i]);
    OPENSSL_free(encoded);
    return size > 0;
}

static bool print_attribute(BIO *out, const X509_NAME_ENTRY *entry) {
    const ASN1_OBJECT *type = X509_NAME_ENTRY_get_object(entry);
    const char *keyword = keyword_of(type);
    char number[128];
    int size = OBJ_obj2txt(number, sizeof number, type, 1);
    if (size <= 0 || size >= (int)sizeof number) return false;
    BIO_printf(out, "%s=", keyword != NULL ? keyword : number);
    return (keyword != NULL ? print_text : print_encoding)(out, X509_NAME_ENTRY_get_data(entry));
}

/* The sets of attributes go last to first, and the members of each set first to last. */
enum status tls_print_subject(const X509 *certificate, char subject[TLS_SUBJECT_MAX]) {
    const X509_NAME *name = X509_get_subject_name(certificate);
    BIO *out = BIO_new(BIO_s_mem());
    bool is_printed = out != NULL;
    for (int end = X509_NAME_entry_count(name), start; is_printed && end > 0; end = start) {
        int set = X509_NAME_ENTRY_set(X509_NAME_get_entry(name, end - 1));
        for (start = end - 1;
             start > 0 && X509_NAME_ENTRY_set(X509_NAME_get_entry(name, start - 1)) == set;)
            start--;
        for (int i = start; i < end && is_printed; i++) {
            if (BIO_pending(out) > 0) BIO_puts(out, i == start ? "," : "+");
            is_printed = print_attribute(out, X509_NAME_get_entry(name, i));
        }
    }
    is_printed = is_printed && BIO_pending(out) < TLS_SUBJECT_MAX;
    int size = is_printed ? BIO_read(out, subject, TLS_SUBJECT_MAX - 1) : 0;
    subject[MAX(size, 0)] = '\0';
    BIO_free(out);
    return is_printed ? STATUS_OK : STATUS_MALFORMED;
}

/* What io.h promises, asked of both backends in the same words. The cases are in support/. */
#include "tests/unit/support/contract.h"

int main(void) {
    int failures = contract_check_loop();
    failures += contract_check_files();
    failures += contract_check_tls();
    return failures + contract_check_sockets();
}

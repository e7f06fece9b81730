# Each tests/unit/test_NAME.c is a cmocka program.
enable_testing()
klamm_library(test_support tests/unit/support)
target_link_libraries(test_support PUBLIC io_real sim cmocka)

add_custom_target(unit-tests)
file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/test_*.c)
foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} test_support)
    add_dependencies(unit-tests ${name})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

# It counts the backend's calls to these.
foreach(call recv send sendmsg sendfile pread preadv2 pwritev fdatasync eventfd_write)
    target_link_options(test_hot_path PRIVATE LINKER:--wrap=${call})
endforeach()

# The contract suite without a second build of core/, for ThreadSanitizer.
file(GLOB contract_sources CONFIGURE_DEPENDS tests/unit/support/contract*.c
     tests/unit/support/fixture.c io_sim/*.c)
add_executable(contract-alone EXCLUDE_FROM_ALL tests/unit/test_io_contract.c ${contract_sources})
target_link_libraries(contract-alone io_real core cmocka)

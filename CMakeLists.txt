cmake_minimum_required(VERSION 3.20)
project(klamm VERSION 0.1.0 LANGUAGES C)

set(KLAMM_FLAVOUR release CACHE STRING "release, asan, tsan, fuzz or coverage")
option(KLAMM_TESTS "Build the unit tests" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_compile_definitions(_GNU_SOURCE KLAMM_VERSION="${PROJECT_VERSION}")
add_compile_options(-g -Wall -Wextra -Werror -Wshadow -Wconversion -Wvla -Wformat=2
                    -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers)

# Assertions stay on in every flavour. A sanitizer's reports need only line tables.
if(KLAMM_FLAVOUR STREQUAL release)
    add_compile_options(-O2)
    add_link_options(LINKER:-z,relro,-z,now)
elseif(KLAMM_FLAVOUR STREQUAL coverage)
    add_compile_options(-O0)
    add_link_options(--coverage)
elseif(KLAMM_FLAVOUR STREQUAL tsan)
    add_compile_options(-O1 -g1 -fsanitize=thread)
    add_link_options(-fsanitize=thread)
elseif(KLAMM_FLAVOUR MATCHES "^(asan|fuzz)$")
    add_compile_definitions(KLAMM_SANITIZE)
    add_compile_options(-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined
                        -fno-sanitize-recover=all)
    add_link_options(-fsanitize=address,undefined)
else()
    message(FATAL_ERROR "KLAMM_FLAVOUR must be release, asan, tsan, fuzz or coverage")
endif()

include(cmake/codecs.cmake OPTIONAL)
if(KLAMM_FLAVOUR STREQUAL fuzz)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()
include_directories(${CMAKE_SOURCE_DIR} ${CMAKE_SOURCE_DIR}/core ${CMAKE_BINARY_DIR}/generated)
find_package(Threads REQUIRED)

# A library of every C file under a folder, less its main.c, and of any further sources.
function(klamm_library name folder)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
    list(FILTER sources EXCLUDE REGEX "/main\\.c$")
    if(NOT sources)
        set(sources ${CMAKE_SOURCE_DIR}/core/base/status.c)
    endif()
    add_library(${name} STATIC ${sources} ${ARGN})
    if(TARGET codecs)
        add_dependencies(${name} codecs)
    endif()
endfunction()

# core/ is compiled twice: see core/base/probe.h.
set(core_libraries zstd lz4 snappy z xxhash isal pcre2-8 crypto)
klamm_library(core core ${KLAMM_GENERATED_SOURCES})
set_target_properties(core PROPERTIES OUTPUT_NAME klamm)
target_link_libraries(core PUBLIC ${core_libraries})
klamm_library(core_sim core ${KLAMM_GENERATED_SOURCES})
target_compile_definitions(core_sim PUBLIC KLAMM_SIMULATION)
if(KLAMM_FLAVOUR STREQUAL coverage)
    target_compile_options(core_sim PRIVATE --coverage)
endif()
target_link_libraries(core_sim PUBLIC ${core_libraries})

klamm_library(io_fiber io_fiber)
# The backend needs this one file of core/, and serves either build of it.
klamm_library(io_real io_real core/base/histogram.c)
target_link_libraries(io_real PUBLIC io_fiber Threads::Threads ssl crypto)
klamm_library(io_sim io_sim)
target_link_libraries(io_sim PUBLIC io_fiber core_sim)

include(cmake/scenarios.cmake OPTIONAL)
include(cmake/sites.cmake)
klamm_library(sim sim ${KLAMM_SCENARIO_SOURCES} ${KLAMM_SITE_SOURCES})
target_link_libraries(sim PUBLIC io_sim)

if(EXISTS ${CMAKE_SOURCE_DIR}/io_real/main.c)
    add_executable(klamm io_real/main.c)
    target_link_libraries(klamm io_real core)
endif()
if(EXISTS ${CMAKE_SOURCE_DIR}/sim/main.c)
    add_executable(klamm-sim sim/main.c)
    target_link_libraries(klamm-sim sim)
endif()

add_executable(klamm-history EXCLUDE_FROM_ALL tests/soak/main.c)
target_link_libraries(klamm-history sim io_real)

add_executable(klamm-tables EXCLUDE_FROM_ALL tools/tables/main.c)
target_link_libraries(klamm-tables core)

include(cmake/bench.cmake)

if(KLAMM_FLAVOUR STREQUAL fuzz)
    include(cmake/fuzz.cmake)
elseif(KLAMM_TESTS)
    include(cmake/tests.cmake)
endif()

# Each fuzz/NAME.c becomes the libFuzzer program fuzz-NAME. docs/fuzzing.md describes them.

foreach(target core io_real klamm klamm-sim)
    if(TARGET ${target})
        set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
endforeach()

# Tasks have stacks of their own, so the depth of "the" stack would only be noise. The profile
# counters give the line coverage that fuzz/run.sh reports.
set(profile -fprofile-instr-generate=${CMAKE_BINARY_DIR}/default.profraw)
foreach(target core_sim sim)
    target_compile_options(${target} PRIVATE -fno-sanitize-coverage=stack-depth ${profile}
                                             -fcoverage-mapping)
    target_link_options(${target} INTERFACE ${profile})
endforeach()

# Tracing the comparisons of its spelling suggestions would take most of a run.
set_source_files_properties(core/config/keys.c PROPERTIES COMPILE_OPTIONS
                                                          -fno-sanitize-coverage=trace-cmp)

klamm_library(fuzz_support fuzz/support tests/unit/support/group_rig.c)
target_link_libraries(fuzz_support PUBLIC sim)

# Only the code under test steers the fuzzer.
set(unguided io_sim io_fiber fuzz_support)

file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
foreach(source ${fuzz_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz-${name} ${source})
    target_link_libraries(fuzz-${name} fuzz_support)
    # Nothing but libFuzzer refers to the entry points, and it does so weakly.
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer -Wl,-u,LLVMFuzzerInitialize)
    list(APPEND unguided fuzz-${name})
endforeach()

foreach(target ${unguided})
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
endforeach()

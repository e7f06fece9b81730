# The benchmark's load generator and its floor. Neither links anything of klamm's.
file(GLOB load_sources CONFIGURE_DEPENDS tests/bench/load/*.c)
add_executable(klamm-load EXCLUDE_FROM_ALL ${load_sources})
target_link_libraries(klamm-load isal lz4 zstd ssl crypto)

file(GLOB floor_sources CONFIGURE_DEPENDS tests/bench/floor/*.c)
add_executable(klamm-floor EXCLUDE_FROM_ALL ${floor_sources} tests/bench/load/wire.c)
target_link_libraries(klamm-floor isal lz4 zstd ssl crypto rt Threads::Threads)

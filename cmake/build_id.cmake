# Hashes the sources that decide how a run goes, for sim/repro.h's build_id. The build includes this
# file, which then has itself run as a script whenever one of them changes.
get_filename_component(root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
set(patterns ${root}/core/* ${root}/io_sim/* ${root}/sim/*.c ${root}/sim/*.h)
if(NOT CMAKE_SCRIPT_MODE_FILE)
    file(GLOB_RECURSE run_sources CONFIGURE_DEPENDS ${patterns})
    set(KLAMM_BUILD_ID_SOURCE ${CMAKE_BINARY_DIR}/generated/build_id.c)
    add_custom_command(OUTPUT ${KLAMM_BUILD_ID_SOURCE}
                       DEPENDS ${run_sources} ${CMAKE_CURRENT_LIST_FILE}
                       COMMAND ${CMAKE_COMMAND} -DOUTPUT=${KLAMM_BUILD_ID_SOURCE}
                               -DVERSION=${PROJECT_VERSION} -P ${CMAKE_CURRENT_LIST_FILE})
    return()
endif()

file(GLOB_RECURSE run_sources ${patterns})
foreach(path ${run_sources})
    file(SHA256 ${path} hash)
    string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash ${hashes})
string(SUBSTRING ${hash} 0 12 hash)
file(WRITE ${OUTPUT} "#include \"sim/repro.h\"\n\nconst char build_id[] = \"${VERSION}-${hash}\";\n")

# Lists the names of core/'s PROBE and BUG sites for sim/probes.h. The build includes this file,
# which then has itself run as a script whenever a source changes.
if(NOT CMAKE_SCRIPT_MODE_FILE)
    file(GLOB_RECURSE site_files CONFIGURE_DEPENDS core/*.c)
    set(KLAMM_SITE_SOURCES ${CMAKE_BINARY_DIR}/generated/sites.c)
    add_custom_command(OUTPUT ${KLAMM_SITE_SOURCES} DEPENDS ${site_files} ${CMAKE_CURRENT_LIST_FILE}
                       COMMAND ${CMAKE_COMMAND} -DCORE=${CMAKE_SOURCE_DIR}/core
                               -DOUTPUT=${KLAMM_SITE_SOURCES} -P ${CMAKE_CURRENT_LIST_FILE})
    return()
endif()

file(GLOB_RECURSE site_files ${CORE}/*.c)
foreach(path ${site_files})
    file(READ ${path} text)
    foreach(macro PROBE BUG)
        string(REGEX MATCHALL "[^A-Z_]${macro}\\([^;\"]*\"[^;\"]+\"" sites "${text}")
        list(TRANSFORM sites REPLACE "^[^\"]*\"([^\"]+)\"$" "\\1")
        list(APPEND ${macro}_names ${sites})
    endforeach()
endforeach()
foreach(macro PROBE BUG)
    list(REMOVE_DUPLICATES ${macro}_names)
    list(SORT ${macro}_names)
    list(JOIN ${macro}_names "\",\n    \"" ${macro}_rows)
endforeach()

file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
/* Generated from core/. Do not edit. */
#include "sim/probes.h"

const char *const probe_names[] = {
    "@PROBE_rows@",
    NULL,
};
const int probe_count = (int)COUNT_OF(probe_names) - 1;
_Static_assert(COUNT_OF(probe_names) <= PROBES_MAX, "raise PROBES_MAX");

const char *const bug_site_names[] = {
    "@BUG_rows@",
    NULL,
};
]])

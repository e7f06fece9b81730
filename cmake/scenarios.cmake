# Builds the files of scenarios/ into klamm-sim, as sim/scenario.h's builtin_scenarios.
file(GLOB_RECURSE scenario_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR}/scenarios
     scenarios/*)
set(scenario_rows "")
foreach(name ${scenario_files})
    set(path ${CMAKE_SOURCE_DIR}/scenarios/${name})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(SIZE ${path} size)
    file(READ ${path} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    string(APPEND scenario_rows "    {\"${name}\", (const uint8_t[]){${bytes}0}, ${size}},\n")
endforeach()

set(KLAMM_SCENARIO_SOURCES ${CMAKE_BINARY_DIR}/generated/builtin_scenarios.c)
file(CONFIGURE OUTPUT ${KLAMM_SCENARIO_SOURCES} @ONLY CONTENT [[
/* Generated from scenarios/. Do not edit. */
#include "sim/scenario.h"

const struct builtin_scenario builtin_scenarios[] = {
@scenario_rows@    {0},
};
]])

# And sim/page.html, as sim/page.h's page_template.
set(path ${CMAKE_SOURCE_DIR}/sim/page.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
file(READ ${path} hex HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," page_bytes "${hex}")
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/page_template.c @ONLY CONTENT [[
/* Generated from sim/page.html. Do not edit. */
#include "sim/page.h"

const char page_template[] = {@page_bytes@ 0};
]])

include(${CMAKE_CURRENT_LIST_DIR}/build_id.cmake)
list(APPEND KLAMM_SCENARIO_SOURCES ${CMAKE_BINARY_DIR}/generated/page_template.c
     ${KLAMM_BUILD_ID_SOURCE})

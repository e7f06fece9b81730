# Builds schemac and runs it over core/protocol/schemas/. Whatever includes a header from
# "protocol/messages/" depends on the target `codecs`; core compiles KLAMM_GENERATED_SOURCES.

file(GLOB schemac_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/schemac/*.c)
add_executable(schemac ${schemac_sources})
set_target_properties(schemac PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tools)

file(GLOB schema_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/protocol/schemas/*.schema)
set(messages_dir ${CMAKE_BINARY_DIR}/generated/protocol/messages)
set(KLAMM_GENERATED_SOURCES ${messages_dir}/all.c)
set(generated_headers ${messages_dir}/all.h ${messages_dir}/api_key.h)
foreach(schema_file IN LISTS schema_files)
  get_filename_component(schema_name ${schema_file} NAME_WE)
  list(APPEND KLAMM_GENERATED_SOURCES ${messages_dir}/${schema_name}.c)
  list(APPEND generated_headers ${messages_dir}/${schema_name}.h)
endforeach()

add_custom_command(
  OUTPUT ${KLAMM_GENERATED_SOURCES} ${generated_headers}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${messages_dir}
  COMMAND schemac ${messages_dir} ${schema_files}
  DEPENDS schemac ${schema_files}
  COMMENT "Generating message codecs"
  VERBATIM)
add_custom_target(codecs DEPENDS ${KLAMM_GENERATED_SOURCES} ${generated_headers})

add_library(derail_terminal STATIC completion.cc examples.cc terminal.cc)
target_link_libraries(derail_terminal PUBLIC derail::core CLI11::CLI11 fmt::fmt)

add_executable(derail arguments.cc chaos_command.cc checkpoint_commands.cc cluster.cc explore_command.cc flags.cc
               init_command.cc machine_commands.cc main.cc live_log.cc report_command.cc reporting.cc run_commands.cc
               search.cc slurm_commands.cc)
add_dependencies(derail derail-s3 derail-unpack)
set_source_files_properties(arguments.cc PROPERTIES COMPILE_DEFINITIONS DERAIL_VERSION="${PROJECT_VERSION}")
target_link_libraries(derail PRIVATE derail::compare derail::scenarios derail_terminal)
add_executable(derail::derail ALIAS derail)

# The ready scenarios are found from the programs, here as when installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/derail)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/scenarios/library ${PROJECT_BINARY_DIR}/share/derail/scenarios SYMBOLIC)

add_executable(derail-control control_commands.cc control_main.cc)
target_link_libraries(derail-control PRIVATE derail::control_server derail::scenarios derail_terminal)

# Reading arguments takes no time, and compiling CLI11 a lot.
set_source_files_properties(arguments.cc completion.cc control_main.cc flags.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:RelWithDebInfo,Release>:-O1>)

add_dependencies(derail_testing derail derail-control)

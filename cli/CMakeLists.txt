add_executable(derail arguments.cc chaos_command.cc checkpoint_commands.cc cluster.cc explore_command.cc main.cc
               narrator.cc report_command.cc reporting.cc run_commands.cc search.cc terminal.cc)
add_dependencies(derail derail-hdf5)
target_compile_definitions(derail PRIVATE DERAIL_VERSION="${PROJECT_VERSION}")
target_link_libraries(derail PRIVATE derail::compare derail::scenarios CLI11::CLI11 fmt::fmt)
add_executable(derail::derail ALIAS derail)

add_executable(derail-control control_commands.cc control_main.cc terminal.cc)
target_link_libraries(derail-control PRIVATE derail::control_server derail::scenarios CLI11::CLI11 fmt::fmt)

add_dependencies(derail_testing derail derail-control)

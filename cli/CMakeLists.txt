add_executable(derail arguments.cc checkpoint_commands.cc main.cc narrator.cc run_commands.cc terminal.cc)
target_compile_definitions(derail PRIVATE DERAIL_VERSION="${PROJECT_VERSION}")
target_link_libraries(derail PRIVATE derail::checkpoint derail::scenarios CLI11::CLI11 fmt::fmt)

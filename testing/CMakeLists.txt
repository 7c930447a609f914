derail_library(testing
  SOURCES calls.cc cluster.cc matchers.cc pool.cc result.cc scenario_tests.cc shared.cc task.cc
  PUBLIC derail::scenarios derail::worker GTest::gmock)

# Clusters are supervised by the derail program, which has to be the one that came with this library.
target_compile_definitions(derail_testing INTERFACE "DERAIL_PROGRAM=\"$<TARGET_FILE:derail::derail>\"")
# The specs and options are meant to be filled in part.
target_compile_options(derail_testing INTERFACE -Wno-missing-field-initializers)

include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
add_custom_target(tests)
add_subdirectory(victims)

# Tests spend their time in other processes, so they are compiled for a quick build.
add_compile_options(-O0 -g0)

add_library(test_support STATIC support/program.cc support/sandbox.cc)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC derail::scenarios derail::compare fmt::fmt GTest::gmock)
set_source_files_properties(support/sandbox.cc PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\";BUILD_FOLDER=\"${PROJECT_BINARY_DIR}\"")

foreach(module IN ITEMS core inject worker checkpoint supervisor scenarios testing cli)
  file(GLOB sources CONFIGURE_DEPENDS ${module}/*_test.cc)
  add_executable(${module}_test ${sources})
  target_link_libraries(${module}_test PRIVATE test_support GTest::gmock_main nlohmann_json::nlohmann_json)
  add_dependencies(tests ${module}_test)
  gtest_discover_tests(${module}_test NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 480)
endforeach()

# These run their own functions as tasks, and look for them in stacks.
target_compile_options(testing_test PRIVATE -g1)
target_link_libraries(testing_test PRIVATE derail::health derail::testing)

add_test(NAME PythonPackage WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND sh -c
  "[ -x .deps/test/bin/derail ] || { echo './dev test has not installed the package'; exit 77; }; exec .deps/test/bin/pytest tests/python")
set_tests_properties(PythonPackage PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 240)

add_subdirectory(bench)

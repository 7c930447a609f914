add_executable(pool_call pool_call.cc)
target_compile_options(pool_call PRIVATE -O2)
target_link_libraries(pool_call PRIVATE derail::testing fmt::fmt GTest::gtest_main)
add_dependencies(tests pool_call)

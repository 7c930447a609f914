# A project of its own. derail's tests build it against the installed package.
cmake_minimum_required(VERSION 3.25)
project(derail_example CXX)

find_package(GTest REQUIRED)
find_package(derail REQUIRED)

add_executable(example_test example_test.cc)
target_link_libraries(example_test PRIVATE derail::testing derail::checkpoint derail::health GTest::gtest_main)
target_compile_options(example_test PRIVATE -g)
target_compile_definitions(example_test PRIVATE SCENARIOS="${PROJECT_SOURCE_DIR}/scenarios")

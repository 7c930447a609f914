include(GoogleTest)

set(CMAKE_UNITY_BUILD OFF)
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

# derail_tests(NAME LEVEL FOLDER) makes NAME_test of the folder's *_test.cc. `ctest -L LEVEL` runs a level.
function(derail_tests name level folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cc)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE test_support GTest::gmock_main nlohmann_json::nlohmann_json)
  add_dependencies(tests ${name}_test)
  set(test_programs ${test_programs} ${name}_test PARENT_SCOPE)
  gtest_discover_tests(${name}_test NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 480 LABELS ${level})
endfunction()

derail_tests(unit unit unit)
derail_tests(integration integration integration)
derail_tests(testing integration integration/testing)
derail_tests(system system system)

# These run their own functions as tasks, and look for them in stacks.
target_compile_options(testing_test PRIVATE -g1)
target_link_libraries(testing_test PRIVATE derail::health derail::testing)

find_package(rapidcheck REQUIRED)
target_link_libraries(unit_test PRIVATE rapidcheck)

function(add_pytest name path)
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND sh -c
    "[ -x .deps/test/bin/derail ] || { echo './dev test has not installed the package'; exit 77; }; exec .deps/test/bin/pytest -rs ${path}")
  # These take longest, so they start first.
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1500 COST 100 LABELS system
                       ENVIRONMENT "DERAIL_BUILD=${PROJECT_BINARY_DIR};DERAIL_SANITIZE=${DERAIL_SANITIZE}")
endfunction()

add_pytest(PythonPackage tests/python)
add_pytest(Formats "tests/formats -k 'not (torch or tensorflow or jax)'")
add_pytest(Reports tests/system/test_reports.py)
add_pytest(LostState tests/system/test_state.py)
add_pytest(Production tests/system/test_production.py)
add_pytest(Deployments tests/system/test_deployments.py)
add_pytest(Buckets tests/system/test_buckets.py)
add_pytest(Mounts tests/system/test_mounts.py)
add_pytest(Shortcuts tests/system/test_shortcuts.py)
add_pytest(LongRuns tests/system/test_long_runs.py)
add_pytest(Learning tests/system/test_learning.py)
add_pytest(Diagnoses tests/system/test_diagnoses.py)
add_pytest(EndsOfTraining tests/system/test_ends_of_training.py)
add_pytest(EmergencySaves tests/system/test_emergency_saves.py)
add_pytest(StorageVerdicts tests/system/test_storage_verdicts.py)
add_pytest(OldKernels tests/system/test_old_kernels.py)
add_pytest(S3Endpoint tests/system/test_s3_endpoint.py)
add_pytest(Schema tests/system/test_schema.py)
add_pytest(Manual tests/system/test_manual.py)
add_pytest(Contributing tests/system/test_contributing.py)
add_pytest(Torture tests/torture)
if(DERAIL_SANITIZE)
  # The first two use what pip has built, and the last leaves a sanitizer no descriptors and no disk.
  set_tests_properties(PythonPackage Manual Torture PROPERTIES DISABLED ON)
endif()

add_subdirectory(bench)
add_subdirectory(fuzz)
add_subdirectory(sanitize)

add_custom_target(benchmarks)

function(derail_benchmark name)
  add_executable(${name} ${name}.cc)
  target_compile_options(${name} PRIVATE -O2)
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(benchmarks ${name})
endfunction()

derail_benchmark(count derail::checkpoint)
derail_benchmark(meet derail::worker)
derail_benchmark(pool_call derail::testing fmt::fmt GTest::gtest_main)
derail_benchmark(relay)
derail_benchmark(save derail::checkpoint fmt::fmt)
add_dependencies(tests benchmarks)

# Only on request, because looking for MPI is an error on a machine that has its programs without its headers.
option(DERAIL_BENCH_MPI "Build the benchmark of Open MPI" OFF)
if(DERAIL_BENCH_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  derail_benchmark(meet_mpi MPI::MPI_C)
endif()

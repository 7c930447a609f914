derail_library(worker
  SOURCES barrier.cc collectives.cc offered_state.cc remote_barrier.cc worker.cc
  PUBLIC derail::core derail::in_process Threads::Threads)
# So that a stack shows the call that the user wrote.
target_compile_options(derail_worker PRIVATE -fno-optimize-sibling-calls)
set_source_files_properties(collectives.cc PROPERTIES COMPILE_OPTIONS -O3)

# For C and Python. It shows nothing but its C functions to the process that loads it.
add_library(derail_worker_c SHARED c_api.cc)
add_library(derail::worker_c ALIAS derail_worker_c)
target_link_libraries(derail_worker_c PRIVATE derail::worker)
target_link_options(derail_worker_c PRIVATE -Wl,--exclude-libs,ALL)
target_include_directories(derail_worker_c INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                                                     $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(derail_worker_c PROPERTIES OUTPUT_NAME derail_worker EXPORT_NAME worker_c CXX_VISIBILITY_PRESET hidden)

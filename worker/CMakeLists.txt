derail_library(worker
  SOURCES collectives.cc meeting.cc worker.cc
  PUBLIC derail::core derail::in_process Threads::Threads)
# So that a stack shows the call that the user wrote.
target_compile_options(derail_worker PRIVATE -fno-optimize-sibling-calls)
set_source_files_properties(collectives.cc PROPERTIES COMPILE_OPTIONS -O3)

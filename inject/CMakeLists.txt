# The part that runs inside a worker, apart from the rest so that workers do not link RE2.
derail_library(in_process SOURCES process/in_process.cc PUBLIC derail::core)

derail_sources(sources *.cc)
list(REMOVE_ITEM sources process/in_process.cc)
derail_library(inject
  SOURCES ${sources}
  PUBLIC derail::core
  PRIVATE ${RE2_LIBRARY})

# The part that runs inside a worker, apart from the rest so that workers do not link RE2.
derail_library(in_process SOURCES in_process.cc PUBLIC derail::core)

derail_library(inject
  SOURCES corrupt.cc disk_faults.cc fault.cc file_call.cc kinds.cc network_faults.cc number_faults.cc pattern.cc
          process_faults.cc schedule.cc scratch.cc time_faults.cc
  PUBLIC derail::core
  PRIVATE ${RE2_LIBRARY})

derail_sources(sources *.cc)
derail_library(core
  SOURCES ${sources}
  HEADERS Boost::headers nlohmann_json::nlohmann_json)
# For core/aggregate.h, which the other modules include too.
target_include_directories(derail_core SYSTEM PUBLIC "$<BUILD_INTERFACE:${Boost_INCLUDE_DIRS}>")

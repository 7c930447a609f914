derail_sources(sources *.cc)
derail_library(core
  SOURCES ${sources}
  HEADERS Boost::headers nlohmann_json::nlohmann_json)

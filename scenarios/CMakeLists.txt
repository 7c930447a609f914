derail_sources(sources */*.cc)
derail_library(scenarios
  SOURCES ${sources}
  PUBLIC derail::diagnosis derail::supervisor
  PRIVATE derail::compare yaml-cpp
  HEADERS nlohmann_json::nlohmann_json)
derail_embed(derail_scenarios page_style.inc report/page/style.css)

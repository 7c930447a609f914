derail_library(core
  SOURCES clock.cc collective.cc descriptor.cc error.cc files.cc history.cc history_format.cc json.cc
          local_socket.cc paths.cc segment.cc signals.cc system.cc text.cc
  HEADERS Boost::headers nlohmann_json::nlohmann_json)

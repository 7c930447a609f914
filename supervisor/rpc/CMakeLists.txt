derail_grpc_sources(generated derail/supervisor/rpc/control control.proto)
derail_library(health
  SOURCES channel.cc health.cc ${generated}
  PUBLIC derail::core
  PRIVATE PkgConfig::derail_grpc)
target_include_directories(derail_health SYSTEM PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/generated>)

derail_grpc_sources(generated derail/supervisor/rpc/agents agents.proto)
derail_library(control_server
  SOURCES hub.cc agent_credentials.cc server.cc uplink.cc ${generated}
  PUBLIC derail::health derail::supervisor
  PRIVATE PkgConfig::derail_grpc ${CRYPTO_LIBRARY})
install(FILES control.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/derail)

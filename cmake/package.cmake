include(CMakePackageConfigHelpers)
set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/derail)

install(TARGETS derail derail-control derail-s3 derail-unpack derail-ps derail-trainer derail_worker_c EXPORT derail)
install(TARGETS derail-relu DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT derail NAMESPACE derail:: FILE derailTargets.cmake DESTINATION ${destination})
install(DIRECTORY scenarios/library/ DESTINATION ${CMAKE_INSTALL_DATADIR}/derail/scenarios)

configure_package_config_file(cmake/derailConfig.cmake.in derailConfig.cmake INSTALL_DESTINATION ${destination})
write_basic_package_version_file(derailConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/derailConfig.cmake ${PROJECT_BINARY_DIR}/derailConfigVersion.cmake
        DESTINATION ${destination})

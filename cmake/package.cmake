include(CMakePackageConfigHelpers)
set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/derail)

set(exported derail derail-control derail-s3 derail-unpack derail-ps derail-trainer derail_worker_c)
# One search path, here as when installed. CMake would end one that it has to rewrite with ":", which makes the
# loader take libraries from the current directory.
set_property(TARGET ${exported} derail-relu PROPERTY BUILD_WITH_INSTALL_RPATH ON)
set_property(TARGET ${exported} derail-relu PROPERTY INSTALL_RPATH ${CMAKE_BUILD_RPATH})
if(NOT DERAIL_KERNEL_HEADERS) # A manylinux wheel has all its libraries beside the programs.
  set_property(TARGET ${exported} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET derail-trainer APPEND PROPERTY INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
endif()

install(TARGETS ${exported} EXPORT derail)
install(TARGETS derail-relu DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT derail NAMESPACE derail:: FILE derailTargets.cmake DESTINATION ${destination})
install(DIRECTORY scenarios/library/ DESTINATION ${CMAKE_INSTALL_DATADIR}/derail/scenarios)

configure_package_config_file(cmake/derailConfig.cmake.in derailConfig.cmake INSTALL_DESTINATION ${destination})
write_basic_package_version_file(derailConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/derailConfig.cmake ${PROJECT_BINARY_DIR}/derailConfigVersion.cmake
        DESTINATION ${destination})

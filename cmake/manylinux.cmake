# For a build with conda-forge's compiler and glibc 2.28. packaging/toolchain.py sets DERAIL_KERNEL_HEADERS.
if(NOT DERAIL_KERNEL_HEADERS)
  return()
endif()

add_compile_options("SHELL:-isystem '${DERAIL_KERNEL_HEADERS}'" "SHELL:-isystem '${CMAKE_PREFIX_PATH}/include'"
                    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include '${PROJECT_SOURCE_DIR}/packaging/old_glibc.h'>"
                    -ffile-prefix-map=${CMAKE_PREFIX_PATH}=/usr -pthread)
add_link_options(-L${CMAKE_PREFIX_PATH}/lib -Wl,-rpath-link,${CMAKE_PREFIX_PATH}/lib -pthread)
link_libraries(dl rt util)

function(derail_adjust_manylinux_targets)
  foreach(target IN ITEMS derail_health derail_control_server derail-control derail-ps)
    target_compile_definitions(${target} PRIVATE NDEBUG) # Abseil's ABI depends on it.
  endforeach()
  # A job's process has a C++ runtime of its own, so the library that it loads needs none.
  foreach(target IN ITEMS derail_core derail_in_process derail_worker derail_worker_c)
    target_compile_definitions(${target} PRIVATE FMT_HEADER_ONLY)
  endforeach()
  target_link_options(derail_worker_c PRIVATE -static-libstdc++)
endfunction()
cmake_language(DEFER CALL derail_adjust_manylinux_targets)

# Compiled in any build so that it is linted, and linked only with a sanitizer.
function(derail_sanitizer_settings name definition)
  add_library(${name} OBJECT settings.cc)
  add_dependencies(tests ${name})
  target_compile_definitions(${name} PRIVATE ${definition} REPORT_FOLDER="${PROJECT_BINARY_DIR}/sanitizer-reports")
  if(DERAIL_SANITIZE)
    target_compile_options(${name} PRIVATE -fno-sanitize=all)  # It runs before the sanitizer is ready.
    foreach(program IN LISTS ARGN)
      target_sources(${program} PRIVATE $<TARGET_OBJECTS:${name}>)
    endforeach()
  endif()
endfunction()

derail_sanitizer_settings(settings_of_tools "" derail derail-control derail-s3 derail-unpack)
derail_sanitizer_settings(settings_of_victims IS_CRASHED_ON_PURPOSE derail-ps derail-trainer member ${test_programs})

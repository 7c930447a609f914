# With CMAKE_UNITY_BUILD, as in `./dev`, the sources that a target has in one folder are compiled as one unit.
# That is three times as fast from cold, since the same templates are instantiated once, and slower after an edit.
# So two files of one folder must not define the same name in their anonymous namespaces.
function(derail_group_sources_by_folder folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP DISABLE_PRECOMPILE_HEADERS ON)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(GET source PARENT_PATH group)
      string(MAKE_C_IDENTIFIER "in_${group}" group)
      set_source_files_properties(${folder}/${source} DIRECTORY ${folder} PROPERTIES UNITY_GROUP ${group})
    endforeach()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  list(REMOVE_ITEM children ${PROJECT_SOURCE_DIR}/tests)
  foreach(child IN LISTS children)
    derail_group_sources_by_folder(${child})
  endforeach()
endfunction()

if(CMAKE_UNITY_BUILD)
  cmake_language(DEFER CALL derail_group_sources_by_folder ${PROJECT_SOURCE_DIR})
endif()

# What `cmake --install` and the wheel hold, beyond what each part installs for itself.
include(CMakePackageConfigHelpers)

# The build tree has an installation's layout, so it tells how far each file is from lib/. It uses
# the same paths: CMake would pad others with empty entries, which mean the working directory.
get_directory_property(targets BUILDSYSTEM_TARGETS)
foreach(target IN LISTS targets)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    get_target_property(folder ${target} RUNTIME_OUTPUT_DIRECTORY)
  elseif(type MATCHES "SHARED|MODULE")
    get_target_property(folder ${target} LIBRARY_OUTPUT_DIRECTORY)
  else()
    continue()
  endif()
  file(RELATIVE_PATH to_lib ${folder} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_lib}"
                                             BUILD_WITH_INSTALL_RPATH ON)
endforeach()

install(TARGETS deputy deputy_headers EXPORT deputy LIBRARY DESTINATION lib)
install(DIRECTORY include/deputy DESTINATION include PATTERN android.h EXCLUDE)

set_target_properties(deputy_headers PROPERTIES EXPORT_NAME headers)
install(EXPORT deputy NAMESPACE deputy:: FILE deputy-config.cmake DESTINATION lib/cmake/deputy)
write_basic_package_version_file(deputy-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/deputy-config-version.cmake DESTINATION lib/cmake/deputy)

configure_file(cmake/deputy.pc.in deputy.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/deputy.pc DESTINATION lib/pkgconfig)

# The notices of the libraries whose code is in ours, as the distribution that built them has them.
set(notices share/doc/deputy)
install(FILES LICENSE NOTICE DESTINATION ${notices})
set(packages libjansson-dev libminizip-dev libprotobuf-c-dev libstb-dev libxxhash-dev zlib1g-dev)
if(DEPUTY_SELF_CONTAINED)
  list(APPEND packages libsndfile1 libflac-dev libmp3lame0 libmpg123-0 libogg0 libopus0 libvorbis0a)
endif()
foreach(package IN LISTS packages)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    install(FILES ${notice} DESTINATION ${notices}/third-party RENAME ${package}.txt)
  elseif(DEPUTY_SELF_CONTAINED)
    message(WARNING "The licence of ${package} was not found. Add it before you pass this build on.")
  endif()
endforeach()

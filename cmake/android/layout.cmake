# Android's one flat folder, which src/os/android/installation.c describes. It is the build's
# `libraries`, and what `cmake --install --component android` writes.
set(flat_folder ${PROJECT_BINARY_DIR}/libraries)

get_directory_property(targets BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^backend_")
set_target_properties(${targets} PROPERTIES PREFIX libdeputy_backend_)
set_target_properties(deputy-worker PROPERTIES OUTPUT_NAME libdeputy_worker.so)
list(APPEND targets deputy deputy-worker deputy_jni)
set_target_properties(${targets} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${flat_folder}
                                            RUNTIME_OUTPUT_DIRECTORY ${flat_folder})
install(TARGETS ${targets} LIBRARY DESTINATION . COMPONENT android
                           RUNTIME DESTINATION . COMPONENT android)
install(FILES LICENSE NOTICE DESTINATION licenses COMPONENT android-licenses)

# Writes the source that src/os/android/built_in.h declares, from all that deputy_add_data was given.
function(build_in source)
  get_property(names GLOBAL PROPERTY DEPUTY_DATA)
  set(rows "")
  foreach(name IN LISTS names)
    file(SIZE ${private_folder}/${name} size)
    file(READ ${private_folder}/${name} bytes HEX)
    # A manifest cannot lie beside its plug-in here, so it joins the presets.
    string(REGEX REPLACE "^backends/" "presets/" name ${name})
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND rows "    {\"${name}\", (const unsigned char[]){${bytes}}, ${size}},\n")
  endforeach()
  string(SHA256 version "${rows}")
  string(SUBSTRING ${version} 0 16 version)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "os/android/built_in.h"
const char built_in_version[] = "@version@";
const built_in_file built_in_files[] = {
@rows@    {0},
};
]])
endfunction()

build_in(${PROJECT_BINARY_DIR}/generated/built_in.c)
target_sources(deputy_core PRIVATE ${PROJECT_BINARY_DIR}/generated/built_in.c)

# Compiler settings, and a build tree laid out like an installation (see src/os/paths.h).
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE DEPUTY_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -fopenmp-simd
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
add_link_options(LINKER:--exclude-libs,ALL)
if(DEPUTY_SELF_CONTAINED) # Unlike RUNPATH, RPATH also finds what a carried library needs.
  add_link_options(LINKER:--disable-new-dtags)
endif()
if(DEPUTY_WERROR)
  add_compile_options(-Werror)
endif()
if(DEPUTY_SANITIZE)
  add_compile_options(-fsanitize=${DEPUTY_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${DEPUTY_SANITIZE})
else() # A sanitizer's own symbols come from the program.
  add_link_options(LINKER:--no-undefined)
endif()

# A folder under src/ may have one of each name, with what differs (see src/os/platform.h).
if(DEPUTY_ANDROID)
  set(platform android)
  set(other_platform linux)
else()
  set(platform linux)
  set(other_platform android)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(private_folder ${PROJECT_BINARY_DIR}/lib/deputy)
file(MAKE_DIRECTORY ${private_folder}/backends)
if(DEPUTY_PACKAGES)
  file(CREATE_LINK ${DEPUTY_PACKAGES} ${private_folder}/packages SYMBOLIC)
endif()

add_library(deputy_headers INTERFACE)
target_include_directories(deputy_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

# deputy_add_backend(KIND [LIBRARY...]): the plug-in KIND.so, from the calling folder's sources.
function(deputy_add_backend kind)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
  add_library(backend_${kind} MODULE ${sources})
  target_link_libraries(backend_${kind} PRIVATE deputy_headers m ${CMAKE_DL_LIBS} ${ARGN})
  set_target_properties(backend_${kind} PROPERTIES PREFIX "" OUTPUT_NAME ${kind}
                        LIBRARY_OUTPUT_DIRECTORY ${private_folder}/backends)
  install(TARGETS backend_${kind} LIBRARY DESTINATION lib/deputy/backends)
endfunction()

# deputy_add_data(FOLDER FILE...): files that deputy_core's installed_path finds under FOLDER.
function(deputy_add_data folder)
  foreach(file IN LISTS ARGN)
    get_filename_component(name ${file} NAME)
    configure_file(${file} ${private_folder}/${folder}/${name} COPYONLY)
    set_property(GLOBAL APPEND PROPERTY DEPUTY_DATA ${folder}/${name})
  endforeach()
  install(FILES ${ARGN} DESTINATION lib/deputy/${folder})
endfunction()

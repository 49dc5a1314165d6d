# The NDK has zlib and none of the other libraries that Deputy links, so they are built here, from
# source, and linked in. -DFETCHCONTENT_SOURCE_DIR_<NAME>=FOLDER takes the place of a download.
include(FetchContent)
find_package(Threads REQUIRED)

if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "Deputy needs a 64-bit ABI: set ANDROID_ABI to arm64-v8a or x86_64")
endif()
if(ANDROID AND ANDROID_PLATFORM_LEVEL LESS 30)
  message(FATAL_ERROR "Deputy needs Android 11 or later: set ANDROID_PLATFORM=android-30")
endif()

# Newer phones have pages of 16 KB, and load nothing that is aligned to less.
add_link_options(LINKER:-z,max-page-size=16384 LINKER:--as-needed)
set(CMAKE_SKIP_RPATH ON)

# fetch(NAME REPOSITORY TAG LICENCE) sets NAME_SOURCE_DIR. The libraries' own CMake files are left
# alone, by naming a folder that has none: they would add programs, tests and installations.
macro(fetch name repository tag licence)
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag}
                       SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  install(FILES ${${name}_SOURCE_DIR}/${licence} DESTINATION licenses RENAME ${name}.txt
          COMPONENT android-licenses)
endmacro()

fetch(jansson akheron/jansson v2.14 LICENSE)
fetch(protobuf_c protobuf-c/protobuf-c v1.5.1 LICENSE)
fetch(stb nothings/stb 5c205738c191bcb0abc65c4febfa9bd25ff35234 LICENSE)
fetch(xxhash Cyan4973/xxHash v0.8.3 LICENSE)
fetch(zlib madler/zlib v1.3.1 LICENSE) # Only for its minizip.

# The headers, under the names that distributions give them.
set(headers ${PROJECT_BINARY_DIR}/generated/dependencies)
file(COPY ${jansson_SOURCE_DIR}/src/jansson.h ${xxhash_SOURCE_DIR}/xxhash.h DESTINATION ${headers})
file(COPY ${protobuf_c_SOURCE_DIR}/protobuf-c/protobuf-c.h DESTINATION ${headers}/protobuf-c)
file(COPY ${stb_SOURCE_DIR}/stb_image.h ${stb_SOURCE_DIR}/deprecated/stb_image_resize.h
     DESTINATION ${headers}/stb)
set(minizip ${zlib_SOURCE_DIR}/contrib/minizip)
file(COPY ${minizip}/unzip.h ${minizip}/ioapi.h DESTINATION ${headers}/minizip)
include_directories(SYSTEM ${headers})

# Jansson's own settings for Android count references without atomics, and threads share its values.
set(json_inline inline)
foreach(feature long_long localeconv atomic_builtins sync_builtins)
  set(json_have_${feature} 1)
endforeach()
configure_file(${jansson_SOURCE_DIR}/src/jansson_config.h.in ${headers}/jansson_config.h @ONLY)
file(CONFIGURE OUTPUT ${headers}/jansson_private_config.h CONTENT "")

file(GLOB jansson_sources ${jansson_SOURCE_DIR}/src/*.c)
add_library(built_jansson STATIC ${jansson_sources})
target_compile_definitions(built_jansson PRIVATE HAVE_STDINT_H HAVE_UNISTD_H HAVE_SYS_TYPES_H
  HAVE_SYS_STAT_H HAVE_FCNTL_H HAVE_SCHED_H HAVE_SCHED_YIELD HAVE_ATOMIC_BUILTINS USE_URANDOM)
add_library(built_protobuf-c STATIC ${protobuf_c_SOURCE_DIR}/protobuf-c/protobuf-c.c)
add_library(built_minizip STATIC ${minizip}/unzip.c ${minizip}/ioapi.c)
target_compile_definitions(built_minizip PRIVATE USE_FILE32API) # Its offsets have 64 bits anyway.
set_target_properties(built_jansson built_protobuf-c built_minizip PROPERTIES COMPILE_OPTIONS -w)
add_library(built_z INTERFACE)
target_link_libraries(built_z INTERFACE z)

# As in cmake/dependencies.cmake.
function(deputy_find_library variable name)
  set(${variable} built_${name} PARENT_SCOPE)
endfunction()
add_library(deputy_jansson ALIAS built_jansson)

cmake_minimum_required(VERSION 3.20)
project(deputy VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "An NPU delegate with CPU fallback, for LiteRT and ONNX Runtime")

option(DEPUTY_TESTS "Build the C tests" OFF)
option(DEPUTY_WERROR "Make the compiler's warnings errors" OFF)
option(DEPUTY_SELF_CONTAINED "Carry the libraries that Deputy links, as a wheel must" OFF)
option(DEPUTY_ANDROID "Build for Android: on with the NDK, and for `make test-android`" ${ANDROID})
set(DEPUTY_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
set(DEPUTY_PACKAGES "" CACHE PATH "A site-packages folder with the engines, for the build tree")

include(cmake/settings.cmake)
if(DEPUTY_ANDROID)
  include(cmake/android/dependencies.cmake)
else()
  include(cmake/dependencies.cmake)
endif()

# The file readers and what they are made of: all that the command line shares with the library.
file(GLOB reader_sources CONFIGURE_DEPENDS src/base/*.c src/files/*.c src/graph/tensor.c
     src/journal/log.c src/os/file*.c src/os/system.c
     src/files/${platform}/*.c src/os/${platform}/basics.c src/os/${platform}/ndk.c)
add_library(deputy_readers STATIC ${reader_sources})
target_include_directories(deputy_readers PUBLIC src)
target_link_libraries(deputy_readers PUBLIC deputy_headers deputy_jansson Threads::Threads m
                                            ${CMAKE_DL_LIBS})

# The core is compiled once, for the library, the worker and the tests.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB foreign_sources CONFIGURE_DEPENDS src/*/${other_platform}/*.c)
list(REMOVE_ITEM core_sources ${reader_sources} ${foreign_sources})
add_library(deputy_core STATIC ${core_sources})
target_link_libraries(deputy_core PUBLIC deputy_readers)

# Never built. It tells clang-tidy how the other platform's sources compile.
add_library(other_platform OBJECT EXCLUDE_FROM_ALL ${foreign_sources})
target_link_libraries(other_platform PRIVATE deputy_core)

add_library(deputy SHARED)
target_sources(deputy PRIVATE $<TARGET_OBJECTS:deputy_core>)
target_link_libraries(deputy PUBLIC deputy_headers PRIVATE deputy_core)
# Never unloaded: a tuning thread or a fork handler may outlive the host's dlclose.
target_link_options(deputy PRIVATE LINKER:-z,nodelete)
# A wheel has no links, so each of the names would be another copy. Android allows only the one.
if(NOT SKBUILD AND NOT DEPUTY_ANDROID)
  set_target_properties(deputy PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()

# Each part with more to say has a build.cmake beside its sources.
file(GLOB parts CONFIGURE_DEPENDS engines/*/build.cmake)
file(GLOB_RECURSE more_parts CONFIGURE_DEPENDS src/*/build.cmake backends/*/build.cmake
     worker/build.cmake cli/build.cmake tests/fuzz/build.cmake accelerator/build.cmake
     bindings/java/build.cmake)
if(DEPUTY_ANDROID) # These need Python, a terminal, or a library that no phone has.
  list(FILTER more_parts EXCLUDE REGEX
       "/(accelerator|cli|fuzz|ethos-u|executable|hiai|openvino|remote|rknn)/build.cmake$")
endif()
foreach(part IN LISTS parts more_parts)
  include(${part})
endforeach()

if(DEPUTY_ANDROID)
  include(cmake/android/layout.cmake)
else()
  include(cmake/install.cmake)
endif()

if(DEPUTY_TESTS)
  include(tests/c/build.cmake)
  include(examples/build.cmake)
endif()

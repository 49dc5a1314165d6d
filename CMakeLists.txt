cmake_minimum_required(VERSION 3.20)
project(deputy VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "An NPU delegate with CPU fallback, for LiteRT and ONNX Runtime")

option(DEPUTY_TESTS "Build the C tests" OFF)
option(DEPUTY_WERROR "Make the compiler's warnings errors" OFF)
option(DEPUTY_SELF_CONTAINED "Carry the libraries that Deputy links, as a wheel must" OFF)
set(DEPUTY_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")
set(DEPUTY_PACKAGES "" CACHE PATH "A site-packages folder with the engines, for the build tree")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

# The file readers and what they are made of: all that the command line shares with the library.
file(GLOB reader_sources CONFIGURE_DEPENDS src/base/*.c src/files/*.c src/graph/tensor.c
     src/journal/log.c src/os/file*.c src/os/system.c)
add_library(deputy_readers STATIC ${reader_sources})
target_include_directories(deputy_readers PUBLIC src)
target_link_libraries(deputy_readers PUBLIC deputy_headers deputy_jansson Threads::Threads m)

# The core is compiled once, for the library, the worker and the tests.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM core_sources ${reader_sources})
add_library(deputy_core STATIC ${core_sources})
target_link_libraries(deputy_core PUBLIC deputy_readers ${CMAKE_DL_LIBS})

add_library(deputy SHARED)
target_sources(deputy PRIVATE $<TARGET_OBJECTS:deputy_core>)
target_link_libraries(deputy PUBLIC deputy_headers PRIVATE deputy_core)
# Never unloaded: a tuning thread or a fork handler may outlive the host's dlclose.
target_link_options(deputy PRIVATE LINKER:-z,nodelete)
if(NOT SKBUILD) # A wheel has no links, so each of the names would be another copy.
  set_target_properties(deputy PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()

# Each part with more to say has a build.cmake beside its sources.
file(GLOB parts CONFIGURE_DEPENDS engines/*/build.cmake)
file(GLOB_RECURSE more_parts CONFIGURE_DEPENDS src/*/build.cmake backends/*/build.cmake
     worker/build.cmake cli/build.cmake tests/fuzz/build.cmake accelerator/build.cmake)
foreach(part IN LISTS parts more_parts)
  include(${part})
endforeach()

include(cmake/install.cmake)

if(DEPUTY_TESTS)
  include(tests/c/build.cmake)
  include(examples/build.cmake)
endif()

# A stand-in for the NDK's toolchain file: clang and lld, but for this machine and its C library.
get_filename_component(checkout ${CMAKE_CURRENT_LIST_DIR}/../../../../../.. ABSOLUTE)

set(ANDROID TRUE)
string(REPLACE "android-" "" ANDROID_PLATFORM_LEVEL "${ANDROID_PLATFORM}")
set(CMAKE_C_COMPILER clang)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
endforeach()
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES /usr/lib/jvm/default-java/include
                                         /usr/lib/jvm/default-java/include/linux)
set(CMAKE_C_STANDARD_LIBRARIES ${checkout}/build/fixtures/android/libbionic.so)
# The NDK lets no search find this machine's libraries or headers.
set(CMAKE_FIND_ROOT_PATH ${CMAKE_CURRENT_LIST_DIR})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()

# The rest is for the tests: a quick build that keeps its assertions, and fetches nothing.
set(CMAKE_C_FLAGS_RELEASE "" CACHE STRING "")
set(DEPUTY_WERROR ON CACHE BOOL "")
set(DEPUTY_ONNXRUNTIME_HEADERS ${checkout}/build/generated/onnxruntime CACHE PATH "")
set(FETCHCONTENT_FULLY_DISCONNECTED ON CACHE BOOL "")
file(GLOB folders ${checkout}/.venv/java/dependencies/*)
foreach(folder IN LISTS folders)
  get_filename_component(name ${folder} NAME)
  string(TOUPPER ${name} name)
  set(FETCHCONTENT_SOURCE_DIR_${name} ${folder} CACHE PATH "")
endforeach()

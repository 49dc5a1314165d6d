# Libraries that Deputy links. The engines are not among them: they are opened at run time.
find_package(Threads REQUIRED)

# deputy_find_shared_library(VARIABLE NAME): the library to link. A self-contained build carries it,
# and whatever it needs beyond the C library.
function(deputy_find_shared_library variable name)
  find_library(${variable} ${name} REQUIRED)
  if(NOT DEPUTY_SELF_CONTAINED)
    return()
  endif()
  file(REAL_PATH ${${variable}} file)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${file} OUTPUT_VARIABLE headers
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "SONAME +([^\n]+)" _ "${headers}")
  install(FILES ${file} DESTINATION lib RENAME ${CMAKE_MATCH_1})
  string(REGEX MATCHALL "NEEDED +lib[^\n]+" needs "${headers}")
  list(TRANSFORM needs REPLACE "NEEDED +" "")
  list(FILTER needs EXCLUDE REGEX "^lib(c|m|mvec|dl|rt|pthread|gcc_s)\\.so")
  foreach(need IN LISTS needs)
    deputy_find_shared_library(CARRIED_${need} ${need})
  endforeach()
endfunction()

# deputy_find_library(VARIABLE NAME): the same, but a self-contained build links the static archive
# if that can go into a shared library.
function(deputy_find_library variable name)
  if(DEPUTY_SELF_CONTAINED AND NOT ${variable})
    find_library(${name}_ARCHIVE lib${name}.a)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -shared -o ${PROJECT_BINARY_DIR}/probe.so
                            -Wl,-z,text,--exclude-libs,ALL
                            -Wl,--whole-archive ${${name}_ARCHIVE} -Wl,--no-whole-archive
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
      set(${variable} ${${name}_ARCHIVE} CACHE FILEPATH "" FORCE)
    endif()
  endif()
  if(NOT ${variable} MATCHES "\\.a$")
    deputy_find_shared_library(${variable} ${name})
  endif()
endfunction()

deputy_find_library(JANSSON_LIBRARY jansson)
add_library(deputy_jansson INTERFACE)
target_link_libraries(deputy_jansson INTERFACE ${JANSSON_LIBRARY})

# Each test_NAME.c is one cmocka program. The other sources here are shared by all of them.
enable_testing()
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/test_*.c)
file(GLOB support_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
list(FILTER support_sources EXCLUDE REGEX "/test_[^/]*$")
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC deputy_core ${CMOCKA_LIBRARY})
target_compile_definitions(test_support PUBLIC SOURCE_FOLDER="${PROJECT_SOURCE_DIR}"
                                               BUILD_FOLDER="${PROJECT_BINARY_DIR}"
                                               EMULATED=$<BOOL:${CMAKE_CROSSCOMPILING}>
                                               HAS_ENGINES=$<BOOL:${DEPUTY_PACKAGES}>
                                               SKIPPED_STATUS=77)

add_custom_target(c_tests) # The programs, and all that they load.
foreach(source IN LISTS test_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  if(name MATCHES "^test_api_") # Like an application, these use the shared library.
    target_link_libraries(${name} PRIVATE deputy)
  endif()
  target_link_libraries(${name} PRIVATE test_support)
  add_dependencies(c_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
  # Otherwise OpenVINO's thread library loads its parts in a way that the sanitizers refuse.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT TBB_ENABLE_SANITIZERS=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
endforeach()

# A backend exports only its table, so this test is built with the source that it checks.
target_sources(test_openvino_layers PRIVATE ${PROJECT_SOURCE_DIR}/backends/openvino/layers.c)
target_include_directories(test_openvino_layers PRIVATE ${PROJECT_SOURCE_DIR}/backends/openvino)
target_include_directories(test_openvino_layers SYSTEM PRIVATE ${openvino_headers})

# All that ThreadSanitizer needs built.
add_custom_target(api_tests DEPENDS test_api_models test_api_requests test_api_update test_queue
                                    deputy-worker backend_cpu backend_sim)

# Libraries and programs that tests load or run.
file(GLOB fixtures CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/fixtures/*/build.cmake)
foreach(fixture IN LISTS fixtures)
  include(${fixture})
endforeach()

get_directory_property(targets BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^backend_")
add_dependencies(c_tests deputy-worker deputy_cli ${targets})

add_executable(bench_planner EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/planner.c)
target_link_libraries(bench_planner PRIVATE deputy_core)
add_executable(bench_api ${PROJECT_SOURCE_DIR}/bench/api.c)
target_link_libraries(bench_api PRIVATE deputy deputy_jansson Threads::Threads m)

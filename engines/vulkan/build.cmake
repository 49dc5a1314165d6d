add_library(engine_vulkan STATIC ${CMAKE_CURRENT_LIST_DIR}/vulkan.c)
target_include_directories(engine_vulkan PUBLIC ${PROJECT_SOURCE_DIR}/engines)
target_link_libraries(engine_vulkan PUBLIC deputy_headers ${CMAKE_DL_LIBS})

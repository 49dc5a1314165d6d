# What both families of API share, and then NNAPI's, which Neuron's follows.
file(GLOB neural_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
add_library(engine_neural STATIC ${neural_sources})
target_include_directories(engine_neural PUBLIC ${PROJECT_SOURCE_DIR}/engines)
target_link_libraries(engine_neural PUBLIC deputy_headers m ${CMAKE_DL_LIBS})

file(GLOB nnapi_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/nnapi/*.c)
add_library(engine_nnapi STATIC ${nnapi_sources})
target_link_libraries(engine_nnapi PUBLIC engine_neural)

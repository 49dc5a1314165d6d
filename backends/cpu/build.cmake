deputy_add_backend(cpu engine_litert engine_onnxruntime)
deputy_add_data(backends ${CMAKE_CURRENT_LIST_DIR}/xnnpack.json
                ${CMAKE_CURRENT_LIST_DIR}/onnxruntime.json)

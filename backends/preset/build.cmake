deputy_add_backend(preset engine_program deputy_jansson)
file(GLOB presets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/presets/*.json)
deputy_add_data(presets ${presets})

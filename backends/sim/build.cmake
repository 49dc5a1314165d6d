deputy_add_backend(sim deputy_jansson Threads::Threads)
file(GLOB device_profiles CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/devices/*.json)
deputy_add_data(devices ${device_profiles})

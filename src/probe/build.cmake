file(GLOB known_faults CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/data/known-faults/*.json)
deputy_add_data(known-faults ${known_faults})

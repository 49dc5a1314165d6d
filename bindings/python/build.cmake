# What `deputy exec` puts on PYTHONPATH. A wheel is the package itself, and needs no copy of it.
deputy_add_data(startup ${CMAKE_CURRENT_LIST_DIR}/startup/sitecustomize.py)
if(NOT SKBUILD)
  file(GLOB modules CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/npu_deputy/*.py)
  deputy_add_data(startup/npu_deputy ${modules})
endif()

deputy_find_library(MINIZIP_LIBRARY minizip)
deputy_find_library(Z_LIBRARY z)
target_link_libraries(deputy_readers PUBLIC ${MINIZIP_LIBRARY} ${Z_LIBRARY})
if(NOT DEPUTY_ANDROID)
  # Its licence, the LGPL, lets users replace it, so it is never linked in.
  deputy_find_shared_library(SNDFILE_LIBRARY sndfile)
  target_link_libraries(deputy_readers PUBLIC ${SNDFILE_LIBRARY})
endif()

# stb_image shifts and overflows signed numbers when a file is damaged, and then refuses the file.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/stb.c PROPERTIES
                            COMPILE_OPTIONS "-fwrapv;-fno-sanitize=undefined")

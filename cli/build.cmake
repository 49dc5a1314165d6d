file(GLOB cli_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
add_executable(deputy_cli ${cli_sources} ${PROJECT_SOURCE_DIR}/src/os/system_ipc.c)
target_link_libraries(deputy_cli PRIVATE deputy deputy_readers ${CMAKE_DL_LIBS})
set_target_properties(deputy_cli PROPERTIES OUTPUT_NAME deputy)
install(TARGETS deputy_cli RUNTIME DESTINATION bin)

include(${PROJECT_SOURCE_DIR}/bindings/python/build.cmake) # For `deputy exec`.

# The command writes its own man page and completions, so it must be able to run here.
function(deputy_generate what path)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${file} COMMAND deputy_cli generate ${what} > ${file}
                     DEPENDS deputy_cli)
  add_custom_target(deputy_${what} ALL DEPENDS ${file})
  install(FILES ${file} DESTINATION share/${folder})
endfunction()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  deputy_generate(man man/man1/deputy.1)
  deputy_generate(bash bash-completion/completions/deputy)
  deputy_generate(zsh zsh/site-functions/_deputy)
  deputy_generate(fish fish/vendor_completions.d/deputy.fish)
endif()

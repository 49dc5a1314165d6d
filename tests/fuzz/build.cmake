# Always declared, so that clang-tidy knows how the sources compile. Only tests/fuzz/run builds it.
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c backends/sim/*.c)
add_executable(deputy_fuzz EXCLUDE_FROM_ALL ${fuzz_sources} backends/executable/wire_read.c
               backends/remote/protocol.c)
target_link_libraries(deputy_fuzz PRIVATE deputy_core)
# These replace the project's options, which would hide the sanitizer's malloc from Jansson.
set_target_properties(deputy_fuzz PROPERTIES LINK_OPTIONS -fsanitize=fuzzer,address,undefined)

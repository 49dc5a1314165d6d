# Embeds page/ in the library as one HTML file, whose content security policy admits its own style
# and script, by their hashes, and nothing else.

function(sha256_base64 text out)
  set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  string(SHA256 hex "${text}")
  set(result "")
  foreach(digit RANGE 42)
    math(EXPR offset "${digit} / 2 * 3")
    string(SUBSTRING "${hex}00" ${offset} 3 twelve_bits)
    math(EXPR value "(0x${twelve_bits} >> (6 - ${digit} % 2 * 6)) & 63")
    string(SUBSTRING ${alphabet} ${value} 1 letter)
    string(APPEND result ${letter})
  endforeach()
  set(${out} "sha256-${result}=" PARENT_SCOPE)
endfunction()

function(embed_report_page folder source)
  set(scripts model.js widgets.js summary.js details.js layout.js graph.js heat.js table.js
              events.js main.js)
  foreach(name IN ITEMS page.html page.css ${scripts})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name})
  endforeach()

  file(READ ${folder}/page.css style)
  set(script "\"use strict\";\n")
  foreach(name IN LISTS scripts)
    file(READ ${folder}/${name} part)
    string(APPEND script "${part}")
  endforeach()
  sha256_base64("${style}" style_hash)
  sha256_base64("${script}" script_hash)
  file(READ ${folder}/page.html page)
  foreach(blank IN ITEMS style_hash script_hash style script)
    string(REPLACE "{{${blank}}}" "${${blank}}" page "${page}")
  endforeach()

  string(HEX "${page}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(CONFIGURE OUTPUT ${source} CONTENT "const unsigned char report_page[] = {@bytes@0};\n" @ONLY)
endfunction()

embed_report_page(${CMAKE_CURRENT_LIST_DIR}/page ${PROJECT_BINARY_DIR}/generated/report_page.c)
target_sources(deputy_core PRIVATE ${PROJECT_BINARY_DIR}/generated/report_page.c)

deputy_add_data(doctor ${PROJECT_SOURCE_DIR}/data/device-nodes.json)

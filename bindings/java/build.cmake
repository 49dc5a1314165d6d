# libdeputy_jni.so, the C side of the Java library. On Linux only `make java` builds it.
set(DEPUTY_JDK /usr/lib/jvm/default-java CACHE PATH "The JDK whose jni.h the Java library uses")
add_library(jni_headers INTERFACE)
if(NOT ANDROID) # The NDK has its own.
  target_include_directories(jni_headers SYSTEM
                             INTERFACE ${DEPUTY_JDK}/include ${DEPUTY_JDK}/include/linux)
endif()

set(jni ${CMAKE_CURRENT_LIST_DIR}/jni)
add_library(deputy_jni MODULE ${jni}/java.c ${jni}/native.c)
target_link_libraries(deputy_jni PRIVATE deputy jni_headers ${CMAKE_DL_LIBS})
target_include_directories(deputy_jni SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated/onnxruntime)
if(DEPUTY_ANDROID)
  target_sources(deputy_jni PRIVATE ${jni}/android.c)
else()
  set_target_properties(deputy_jni PROPERTIES EXCLUDE_FROM_ALL ON)
  install(TARGETS deputy_jni LIBRARY DESTINATION lib OPTIONAL)
  target_sources(other_platform PRIVATE ${jni}/android.c)
  target_link_libraries(other_platform PRIVATE jni_headers)
endif()

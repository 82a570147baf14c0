include(CMakePackageConfigHelpers)

# rptq_export(Component target Name [target Name]...) installs each as RPTQ::Name.
function(rptq_export component)
  while(ARGN)
    list(POP_FRONT ARGN target name)
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS ${target} EXPORT ${component} DESTINATION lib INCLUDES DESTINATION include)
  endwhile()
  install(EXPORT ${component} NAMESPACE RPTQ:: DESTINATION lib/cmake/rptq)
endfunction()

write_basic_package_version_file(RPTQConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/RPTQConfig.cmake.in RPTQConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/RPTQConfig.cmake ${PROJECT_BINARY_DIR}/RPTQConfigVersion.cmake
  DESTINATION lib/cmake/rptq)
install(DIRECTORY include/rptq-c DESTINATION include)
install(TARGETS rptq-run)
rptq_export(Runtime rptq-runtime Runtime)
if(NOT RPTQ_BUILD_COMPILER)
  return()
endif()

set(tools rptq-compile rptq-import rptq-interpret rptq-lsp-server rptq-opt rptq-quantize)
install(TARGETS ${tools})
rptq_export(Compiler rptq-compiler Compiler)
rptq_export(Dialect RPTQDialect Dialect RPTQTransforms Transforms)
install(DIRECTORY include/rptq/Dialect ${PROJECT_BINARY_DIR}/include/rptq/Dialect
  DESTINATION include/rptq)

# A wheel also carries every library that is not part of any Linux system.
install(TARGETS ${tools} rptq-run rptq-compiler rptq-runtime RUNTIME_DEPENDENCY_SET carried
  RUNTIME DESTINATION bin COMPONENT wheel EXCLUDE_FROM_ALL
  LIBRARY DESTINATION lib COMPONENT wheel EXCLUDE_FROM_ALL)
install(RUNTIME_DEPENDENCY_SET carried
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|mvec|gcc_s|stdc[+][+]|z)[.]so"
  LIBRARY DESTINATION lib COMPONENT wheel EXCLUDE_FROM_ALL)

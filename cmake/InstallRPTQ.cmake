include(CMakePackageConfigHelpers)

# rptq_export(Component target Name [target Name]...) installs each as RPTQ::Name.
function(rptq_export component)
  while(ARGN)
    list(POP_FRONT ARGN target name)
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    install(TARGETS ${target} EXPORT ${component} DESTINATION lib
      FILE_SET HEADERS DESTINATION include)
  endwhile()
  install(EXPORT ${component} NAMESPACE RPTQ:: DESTINATION lib/cmake/rptq)
endfunction()

write_basic_package_version_file(RPTQConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/RPTQConfig.cmake.in RPTQConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/RPTQConfig.cmake ${PROJECT_BINARY_DIR}/RPTQConfigVersion.cmake
  DESTINATION lib/cmake/rptq)
install(TARGETS rptq-run)
rptq_export(Runtime rptq-runtime Runtime)
if(NOT RPTQ_BUILD_COMPILER)
  return()
endif()

get_target_property(tools rptq-compiler RPTQ_TOOLS)
install(TARGETS ${tools})
rptq_export(Compiler rptq-compiler Compiler)
rptq_export(Dialect RPTQDialect Dialect RPTQTransforms Transforms)

# A wheel also carries every library that is not part of any Linux system.
set(wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS ${tools} rptq-run rptq-compiler rptq-runtime
  RUNTIME DESTINATION bin ${wheel} LIBRARY DESTINATION lib ${wheel})
# A wheel has no links, so each takes the name that it is loaded by.
foreach(name libdnnl.so.2 libgomp.so.1 libOpenCL.so.1 libzstd.so.1)
  file(REAL_PATH /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/${name} file)
  install(FILES ${file} DESTINATION lib RENAME ${name} ${wheel})
endforeach()

# The notices of all that is carried or linked in, and the licences that they cite.
# That of libgomp1 is for all of GCC, libstdc++ included.
foreach(package libdnnl2 libgomp1 libmlir-22-dev libxxhash-dev libzstd1 nlohmann-json3-dev
    ocl-icd-libopencl1)
  file(REAL_PATH /usr/share/doc/${package}/copyright file)
  install(FILES ${file} DESTINATION licenses RENAME ${package} ${wheel})
endforeach()
foreach(licence Apache-2.0 GPL-2 GPL-3 LGPL-3)
  install(FILES /usr/share/common-licenses/${licence} DESTINATION licenses ${wheel})
endforeach()

add_rptq_library(RPTQDialect
  IR/ModelSignature.cpp
  IR/RPTQAttributes.cpp
  IR/RPTQDialect.cpp
  IR/RPTQInterfaces.cpp
  IR/RPTQOps.cpp
  IR/RPTQTypes.cpp)

add_rptq_library(RPTQTransforms
  Transforms/DequantizeFirst.cpp
  Transforms/FuseEpilogues.cpp
  Transforms/FuseReorder.cpp
  Transforms/OrderGroup.cpp
  Transforms/VerifyOrders.cpp
  LINK RPTQDialect)

# What another MLIR project includes.
function(install_headers target folder)
  set(source ${PROJECT_SOURCE_DIR}/include)
  set(binary ${PROJECT_BINARY_DIR}/include)
  set(path rptq/Dialect/RPTQ/${folder})
  file(GLOB headers CONFIGURE_DEPENDS ${source}/${path}/*)
  get_target_property(generated RPTQIncGen RPTQ_OUTPUTS)
  list(FILTER generated INCLUDE REGEX "/${path}/.*[.]h[.]inc$")
  target_sources(${target} INTERFACE FILE_SET HEADERS
    BASE_DIRS ${source} ${binary} FILES ${headers} ${generated})
endfunction()
install_headers(RPTQDialect IR)
install_headers(RPTQTransforms Transforms)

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

# rptq_tablegen(Source.td [Output.inc -generator]...), beside the source.
macro(rptq_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  cmake_path(GET LLVM_TARGET_DEFINITIONS PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  set(outputs ${ARGN})
  while(outputs)
    list(POP_FRONT outputs output generator)
    separate_arguments(generator)
    mlir_tablegen(${folder}/${output} ${generator})
  endwhile()
endmacro()

rptq_tablegen(Dialect/RPTQ/IR/RPTQDialect.td
  RPTQDialect.h.inc -gen-dialect-decls
  RPTQDialect.cpp.inc -gen-dialect-defs)
rptq_tablegen(Dialect/RPTQ/IR/RPTQAttributes.td
  RPTQAttributes.h.inc -gen-attrdef-decls
  RPTQAttributes.cpp.inc -gen-attrdef-defs
  RPTQEnums.h.inc -gen-enum-decls
  RPTQEnums.cpp.inc -gen-enum-defs)
rptq_tablegen(Dialect/RPTQ/IR/RPTQTypes.td
  RPTQTypes.h.inc -gen-typedef-decls
  RPTQTypes.cpp.inc -gen-typedef-defs)
rptq_tablegen(Dialect/RPTQ/IR/RPTQInterfaces.td
  RPTQInterfaces.h.inc -gen-op-interface-decls
  RPTQInterfaces.cpp.inc -gen-op-interface-defs)
rptq_tablegen(Dialect/RPTQ/IR/RPTQOps.td
  RPTQOps.h.inc -gen-op-decls
  RPTQOps.cpp.inc -gen-op-defs)
rptq_tablegen(Dialect/RPTQ/Transforms/Passes.td
  Passes.h.inc "-gen-pass-decls -name RPTQ")
rptq_tablegen(Codegen/CPU/Passes.td Passes.h.inc "-gen-pass-decls -name CPU")
rptq_tablegen(Codegen/GPU/Passes.td Passes.h.inc "-gen-pass-decls -name GPU")

add_public_tablegen_target(RPTQIncGen)

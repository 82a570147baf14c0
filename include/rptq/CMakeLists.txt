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
set_target_properties(RPTQIncGen PROPERTIES RPTQ_OUTPUTS "${TABLEGEN_OUTPUT}")

# The reference pages, which `./dev docs` copies to docs/reference.
set(pages ${PROJECT_BINARY_DIR}/reference)
file(MAKE_DIRECTORY ${pages})
function(rptq_reference page source)
  add_custom_command(OUTPUT ${pages}/${page}
    COMMAND ${MLIR_TABLEGEN_EXE} ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${pages}/${page}
      -I${PROJECT_SOURCE_DIR}/include "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>"
    DEPENDS ${definitions} COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(RPTQReference PRIVATE ${pages}/${page})
endfunction()

file(GLOB_RECURSE definitions *.td)
add_custom_target(RPTQReference ALL)
rptq_reference(dialect.md Dialect/RPTQ/IR/RPTQOps.td -gen-dialect-doc -dialect=rptq)
rptq_reference(passes.md Dialect/RPTQ/Transforms/Passes.td -gen-pass-doc)
rptq_reference(cpu-passes.md Codegen/CPU/Passes.td -gen-pass-doc)
rptq_reference(gpu-passes.md Codegen/GPU/Passes.td -gen-pass-doc)

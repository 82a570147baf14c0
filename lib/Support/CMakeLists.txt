add_rptq_library(RPTQSupport
  Error.cpp
  Files.cpp
  Json.cpp
  Matrix.cpp
  Safetensors.cpp
  TensorStore.cpp
  LINK nlohmann_json::nlohmann_json)

add_rptq_library(RPTQSupport
  Error.cpp
  Files.cpp
  Folders.cpp
  Json.cpp
  MappedTensor.cpp
  Matrix.cpp
  Pickle.cpp
  Recycling.cpp
  Resources.cpp
  Safetensors.cpp
  TensorStore.cpp
  TorchFile.cpp
  Zip.cpp
  LINK RPTQCommon)

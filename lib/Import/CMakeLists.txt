add_rptq_library(RPTQImport
  Decoder.cpp
  Family.cpp
  GPT2.cpp
  Import.cpp
  Llama.cpp
  OPT.cpp
  LINK RPTQModel)

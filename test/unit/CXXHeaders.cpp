// Building this file shows that the public headers are C++17.

#include "rptq-c/Compiler.h"
#include "rptq-c/Runtime.h"

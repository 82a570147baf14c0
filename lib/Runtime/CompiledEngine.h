//===- CompiledEngine.h - Run a compiled model ----------------------------===//

#ifndef RPTQ_LIB_RUNTIME_COMPILEDENGINE_H
#define RPTQ_LIB_RUNTIME_COMPILEDENGINE_H

#include "rptq/Runtime/Engine.h"

#include <filesystem>

namespace rptq_runtime {

/// A model that was compiled without weights opens only `forTiming`.
class Device;

struct OpenedEngine {
  std::shared_ptr<Engine> engine;
  Device &device;
};

OpenedEngine openCompiledEngine(const std::filesystem::path &folder,
                                int threads, bool forTiming = false);

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_COMPILEDENGINE_H

//===- Artifact.cpp - A compiled folder, loaded ---------------------------===//

#include "Artifact.h"

#include "rptq/Runtime/Engine.h"
#include "rptq/Runtime/ManifestJson.h"

#include <dlfcn.h>

#include <cstring>
#include <fstream>

using namespace rptq_runtime;
namespace fs = std::filesystem;

static bool hasFeature(std::string_view name) {
#if defined(__x86_64__)
  // The builtin takes only literals. It also asks whether the system saves the
  // registers that the extension needs.
#define RPTQ_HAS(feature) (name == (feature) && __builtin_cpu_supports(feature))
  return name == "x86_64" || RPTQ_HAS("avx2") || RPTQ_HAS("fma") ||
         RPTQ_HAS("bmi") || RPTQ_HAS("bmi2") || RPTQ_HAS("avx512f") ||
         RPTQ_HAS("avx512bw") || RPTQ_HAS("avx512dq") || RPTQ_HAS("avx512vl") ||
         RPTQ_HAS("avx512vnni");
#undef RPTQ_HAS
#else
  return name == "aarch64";
#endif
}

static std::ifstream openFile(const fs::path &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file)
    fail("cannot read ", path.string(), ": ", std::strerror(errno));
  return file;
}

/// Whether every launch stays inside the memory that the manifest asks for.
static bool isConsistent(const Manifest &manifest) {
  auto isValid = [&](const Argument &argument) {
    int64_t size = argument.space == Space::Constants ? manifest.constantBytes
                   : argument.space == Space::Activations
                       ? manifest.activationBytes
                   : argument.space == Space::Cache ? manifest.pageBytes
                                                    : 1;
    return argument.space <= Space::Cache && argument.offset >= 0 &&
           argument.offset < size;
  };
  auto isRunnable = [&](const Launch &launch) {
    return launch.parts > 0 && !launch.variants.empty() &&
           launch.variants.back().mostRows == kMaxStepRows &&
           std::ranges::all_of(launch.arguments, isValid) &&
           std::ranges::all_of(launch.variants, [](const Variant &variant) {
             return variant.tileRows > 0 && variant.mostTaskRows > 0 &&
                    variant.mostTaskRows % variant.tileRows == 0;
           });
  };
  return manifest.code.find('/') == std::string::npos &&
         manifest.shape.outputWidth > 0 && manifest.shape.inputWidth >= 0 &&
         manifest.pageBytes >= 0 &&
         std::ranges::all_of(manifest.launches, isRunnable);
}

Manifest rptq_runtime::readManifest(const fs::path &folder) {
  fs::path path = folder / "manifest.json";
  Manifest manifest;
  try {
    nlohmann::json json = nlohmann::json::parse(openFile(path));
    if (json.at("format") != kCompiledFormat)
      fail(folder.string(), " is not a compiled model");
    if (int version = json.at("version"); version != kCompiledVersion)
      fail(folder.string(), " has format version ", version,
           ", but this rptq reads ", kCompiledVersion);
    json.get_to(manifest);
  } catch (const nlohmann::json::exception &error) {
    fail(path.string(), " is malformed: ", error.what());
  }
  if (!isConsistent(manifest))
    fail(path.string(), " is malformed: its launches do not fit its sizes");
  for (const std::string &feature : manifest.features)
    if (!hasFeature(feature))
      fail(folder.string(), " was compiled for ", manifest.target,
           ", but this CPU lacks ", feature, "; compile it for this one");
  return manifest;
}

Artifact::Artifact(const fs::path &folder, const Manifest &manifest)
    : library(dlopen(fs::absolute(folder / manifest.code).c_str(),
                     RTLD_NOW | RTLD_LOCAL),
              dlclose) {
  if (!library)
    fail("cannot load ", dlerror());

  // Read and not mapped: only anonymous memory reliably gets huge pages, and
  // decoding walks every page for each token.
  fs::path path = folder / kConstantsFile;
  std::ifstream file = openFile(path);
  auto size = static_cast<int64_t>(fs::file_size(path));
  if (size != manifest.constantBytes)
    fail(path.string(), " has ", size, " bytes, but should have ",
         manifest.constantBytes);
  constants.grow(size);
  if (!file.read(constants.data(), size))
    fail("cannot read ", path.string(), ": ", std::strerror(errno));
}

void *Artifact::lookUp(const char *symbol) const {
  void *address = dlsym(library.get(), symbol);
  if (!address)
    fail("the model's code has no function '", symbol, "'");
  return address;
}

KernelFn *Artifact::getKernel(const std::string &symbol) const {
  return reinterpret_cast<KernelFn *>(lookUp(symbol.c_str()));
}

int64_t Artifact::getScratchBytes() const {
  return reinterpret_cast<int64_t (*)()>(lookUp(kScratchSizeSymbol))();
}

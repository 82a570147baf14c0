//===- Model.cpp - IR together with its weights ---------------------------===//

#include "rptq/Model/Model.h"

#include "Provenance.h"
#include "Tensors.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "rptq/Model/Weight.h"
#include "rptq/Runtime/Manifest.h"
#include "rptq/Support/Folders.h"
#include "rptq/Support/Json.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"

#include <set>

using namespace mlir;
using namespace mlir::rptq;

static constexpr const char *kFormat = "rptq-quantized-model";
static constexpr int kFormatVersion = 1;
static constexpr const char *kIRFile = "model.mlir";
static constexpr const char *kRecordFile = "calibration.json";
static constexpr std::array kTokenizerFiles = {
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "chat_template.jinja"};
/// What a tokenizer is made from where there is no `tokenizer.json`.
static constexpr std::array kVocabularyFiles = {"vocab.json", "merges.txt",
                                                "tokenizer.model"};

void rptq::loadModelDialects(MLIRContext *context) {
  context->loadDialect<func::FuncDialect, RPTQDialect>();
}

static RPTQDialect::WeightsAttrHelper getWeightsHelper(ModuleOp module) {
  return module.getContext()
      ->getLoadedDialect<RPTQDialect>()
      ->getWeightsAttrHelper();
}

static Error readManifest(const Path &folder, Model &model) {
  return readJson(folder / "manifest.json", [&](const Json &json) -> Error {
    // Where a compiled model has been copied over a quantized one, its manifest
    // still says how that was made.
    bool isCovered = json.at("format") == rptq_runtime::kCompiledFormat &&
                     pathExists(folder / kIRFile);
    if (json.at("format") != kFormat && !isCovered)
      return makeError("{0} is not a quantized model", folder.string());
    if (int version = json.at("version");
        version != kFormatVersion && !isCovered)
      return makeError("{0} has format version {1}, but this rptq reads {2}",
                       folder.string(), version, kFormatVersion);
    if (isCovered && !json.contains("quantization"))
      return Error::success();
    Provenance provenance = readProvenance(json.at("quantization"));
    Expected<std::string> checksum = checksumFile(folder / kIRFile);
    if (!checksum)
      return checksum.takeError();
    if (json.value("irChecksum", *checksum) != *checksum) {
      provenance.check.reset();
      provenance.notes.emplace_back(
          "model.mlir was edited after it was quantized and checked");
    }
    model.provenance = std::move(provenance);
    return Error::success();
  });
}

/// MLIR's parser recurses, so deep nesting would overflow the stack.
static bool isShallow(StringRef text) {
  constexpr int64_t kDeepest = 200;
  int64_t depth = 0;
  for (size_t i = 0; i < text.size() && depth <= kDeepest; ++i) {
    char c = text[i];
    if (c == '/' && text.substr(i).starts_with("//"))
      i = std::min(text.find('\n', i), text.size());
    else if (c == '"')
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\';
    else if (c == '-' && text.substr(i).starts_with("->"))
      ++i;
    else if (c == '(' || c == '[' || c == '{' || c == '<')
      ++depth;
    else if (c == ')' || c == ']' || c == '}' || c == '>')
      depth = std::max<int64_t>(depth - 1, 0);
  }
  return depth <= kDeepest;
}

static Error parse(const Path &path, MLIRContext *context, Model &model) {
  auto file = readFile(path, /*isText=*/true);
  if (!file)
    return file.takeError();
  if (isBytecode(**file))
    return makeError("{0} is MLIR bytecode, but text was expected",
                     path.string());
  if (!isShallow((*file)->getBuffer()))
    return makeError("{0} is malformed: it is nested too deeply",
                     path.string());
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(*file), SMLoc());
  loadModelDialects(context);
  return captureDiagnostics(context, [&] {
    model.module = parseSourceFile<ModuleOp>(sources, context);
    return success(static_cast<bool>(model.module));
  });
}

Expected<Model> Model::readIR(const Path &path, MLIRContext *context) {
  Model model;
  Path file = path;
  if (llvm::sys::fs::is_directory(path.string())) {
    if (Error error = readManifest(path, model))
      return error;
    file /= kIRFile;
    model.sourceFolder = path;
  }
  if (Error error = parse(file, context, model))
    return error;
  return model;
}

Expected<Model> Model::read(const Path &path, MLIRContext *context,
                            const Path &weights) {
  Expected<Model> model = readIR(path, context);
  if (!model)
    return model;
  Path source = weights;
  StringAttr named = getWeightsHelper(*model->module).getAttr(*model->module);
  if (source.empty() && named)
    source =
        (model->sourceFolder.empty() ? path.parent_path() : path) / named.str();
  if (!source.empty())
    if (Error error = readSafetensors(source, model->weights))
      return error;
  return model;
}

Error Model::writeFile(const Path &path) {
  if (!weights.empty()) {
    Path file = Path(path).replace_extension(".weights.safetensors");
    if (pathExists(file) && !isOwnSafetensors(file))
      return makeError("will not replace {0}, which rptq did not write",
                       file.string());
    if (Error error = writeSafetensors(file, getUsedTensors(*module, weights)))
      return error;
    getWeightsHelper(*module).setAttr(
        *module,
        StringAttr::get(module->getContext(), file.filename().string()));
  }
  return rptq::writeFile(path, [&](raw_ostream &os) { module->print(os); });
}

Error Model::checkFolder(const Path &path) {
  return checkReplaceable(path, kFormat);
}

Error Model::writeFolder(const Path &path, const Path &staging) {
  return rptq::writeFolder(
      path, kFormat,
      [&](const Path &folder) -> Error {
        if (Error error = writeFile(folder / kIRFile))
          return error;
        if (record)
          if (Error error =
                  rptq::writeFile(folder / kRecordFile, [&](raw_ostream &os) {
                    os << record->dump() << '\n';
                  }))
            return error;
        Expected<std::string> checksum = checksumFile(folder / kIRFile);
        if (!checksum)
          return checksum.takeError();
        return finishFolder(folder, {{"format", kFormat},
                                     {"version", kFormatVersion},
                                     {"irChecksum", *checksum}});
      },
      staging);
}

Expected<ModelSignature> Model::getSignature() const {
  ModelSignature signature;
  if (Error error = captureDiagnostics(module.get().getContext(), [&] {
        FailureOr<ModelSignature> found = ModelSignature::get(*module);
        signature = found.value_or(signature);
        return LogicalResult(found);
      }))
    return error;
  return signature;
}

Expected<ModelSignature> Model::verify() const {
  Expected<ModelSignature> signature = getSignature();
  if (!signature)
    return signature;
  if (Error error = verifyWeights(*module, weights))
    return error;
  return signature;
}

Json Model::describe(Json manifest) const {
  if (provenance)
    manifest["quantization"] = describeProvenance(*provenance);
  manifest.update(describeTensors(*ModelSignature::get(*module)));
  return manifest;
}

Error Model::finishFolder(const Path &folder, Json manifest,
                          function_ref<void(Json &)> seal) const {
  auto names = llvm::to_vector(kTokenizerFiles);
  if (!pathExists(sourceFolder / kTokenizerFiles.front()))
    llvm::append_range(names, kVocabularyFiles);
  for (const char *name : names)
    if (!sourceFolder.empty() && pathExists(sourceFolder / name))
      if (Error error = copyFile(sourceFolder / name, folder / name))
        return error;

  // A tokenizer's files may leave its rules to the model's type.
  for (const char *name : {"manifest.json", "config.json"})
    if (!sourceFolder.empty())
      llvm::consumeError(readJson(sourceFolder / name, [&](const Json &json) {
        if (json.contains("model_type"))
          manifest["model_type"] = json.at("model_type");
        return Error::success();
      }));

  manifest = describe(std::move(manifest));
  std::set<std::string> files;
  for (const auto &entry : std::filesystem::directory_iterator(folder))
    files.insert(entry.path().filename());
  manifest["files"] = files;
  // Names that are not UTF-8 are mended first, so that the seal is of what is
  // read back.
  manifest = Json::parse(
      manifest.dump(-1, ' ', false, Json::error_handler_t::replace));
  if (seal)
    seal(manifest);
  return rptq::writeFile(folder / "manifest.json", [&](raw_ostream &os) {
    os << manifest.dump() << '\n';
  });
}

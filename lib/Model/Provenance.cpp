//===- Provenance.cpp - How a model was made, in its manifest -------------===//

#include "Provenance.h"

using namespace mlir;
using namespace mlir::rptq;

Json rptq::describeProvenance(const Provenance &provenance) {
  Json json = {{"scheme", provenance.scheme},
               {"recipe", provenance.recipe},
               {"samples", provenance.samples},
               {"seed", provenance.seed},
               {"notes", provenance.notes}};
  if (const std::optional<Origin> &source = provenance.source)
    json["source"] = {{"name", source->name},
                      {"revision", source->revision.empty()
                                       ? Json()
                                       : Json(source->revision)}};
  if (const std::optional<Check> &check = provenance.check)
    json["check"] = {{"kl", check->own.kl},
                     {"top1", check->own.top1},
                     {"plain_kl", check->plain.kl},
                     {"plain_top1", check->plain.top1},
                     {"tokens", check->tokens}};
  return json;
}

Provenance rptq::readProvenance(const Json &json) {
  Provenance provenance = {json.at("scheme"), json.at("recipe"),
                           json.at("samples"), json.at("seed"),
                           json.at("notes")};
  if (auto source = json.find("source"); source != json.end()) {
    const Json &revision = source->at("revision");
    provenance.source = {source->at("name"),
                         revision.is_null() ? "" : revision.get<std::string>()};
  }
  if (auto check = json.find("check"); check != json.end())
    provenance.check = {{check->at("kl"), check->at("top1")},
                        {check->at("plain_kl"), check->at("plain_top1")},
                        check->at("tokens")};
  return provenance;
}

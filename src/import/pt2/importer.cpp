#include "import/pt2/importer.h"

#include <algorithm>

#include "import/aten/importer.h"
#include "import/pt2/program.h"

namespace ferrule::pt2 {
namespace {

constexpr std::string_view kDefaultModel = "model";

struct Lookalike {
  /// How the name of one of its entries starts.
  std::string_view mark;
  std::string_view description;
};

/// The first that fits counts.
constexpr Lookalike kLookalikes[] = {
    {"data/aotinductor/", "an AOTInductor package, which holds machine code but no graph"},
    {"data/executorch/", "a package of ExecuTorch programs, whose .pte files compile once they are unpacked"},
    {"serialized_exported_program.json", "in the layout of torch 2.7 and earlier, whose weights are pickled"},
    {"constants.pkl", "a TorchScript file"},
    {"code/", "a TorchScript file"},
    {".data/extern_modules", "a torch.package, which is pickled"},
    {"data.pkl", "a checkpoint from torch.save, a zip archive of pickles with no graph"},
};

[[noreturn]] void refuse_lookalike(const Archive& archive) {
  for (const Lookalike& lookalike : kLookalikes) {
    const auto is_mark = [&](const std::string& name) { return name.starts_with(lookalike.mark); };
    if (std::ranges::none_of(archive.names(), is_mark)) continue;
    invalid_file(
        "this is {}: in torch 2.9 or later, export the model with "
        "torch.export.save(torch.export.export(model, example_inputs), \"model.pt2\")",
        lookalike.description);
  }
  invalid_file(
      "this is a zip archive, but holds no program from torch.export.save: if a model is in it, unpack it");
}

/// The main one first.
std::vector<std::string> models_in(Archive& archive) {
  constexpr std::string_view kFolder = "models/";
  constexpr std::string_view kExtension = ".json";
  std::vector<std::string> models;
  for (const std::string& name : archive.names()) {
    if (name.starts_with(kFolder) && name.ends_with(kExtension) &&
        name.size() > kFolder.size() + kExtension.size())
      models.push_back(name.substr(kFolder.size(), name.size() - kFolder.size() - kExtension.size()));
  }
  if (models.empty() || !archive.has("archive_format") || text_of(archive.read("archive_format")) != "pt2")
    refuse_lookalike(archive);
  if (const auto version = archive.has("archive_version") ? text_of(archive.read("archive_version")) : "0";
      version != "0") {
    unsupported(
        "the archive has version {}, which is too new: export the model with torch 2.9 to 2.13, or pass "
        "the ExportedProgram itself to ferrule.compile",
        in_quotes(version.substr(0, 20)));
  }
  std::stable_partition(models.begin(), models.end(),
                        [](const std::string& name) { return name == kDefaultModel || name == "forward"; });
  return models;
}

}  // namespace

bool recognises(std::span<const std::byte> bytes) { return Archive::is_zip(bytes); }

std::vector<std::string> entries(const SourceFile& file) {
  Archive archive(file);
  std::vector<std::string> models = models_in(archive);
  if (models.size() == 1 && models[0] == kDefaultModel) models.clear();
  return models;
}

std::unique_ptr<SourceModel> open_model(const SourceFile& file, const Source& source, Warn warn) {
  Archive archive(file);
  return aten::open_model(
      read_program(archive, source.entry.empty() ? models_in(archive)[0] : source.entry, warn));
}

}  // namespace ferrule::pt2

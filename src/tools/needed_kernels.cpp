#include "tools/needed_kernels.h"

#include "format/file.h"
#include "tools/metadata.h"

namespace ferrule::tools {
namespace {

std::set<std::string> kernels_in(const fb::Program& metadata) {
  std::set<std::string> names;
  for (const fb::Method* method : *metadata.methods()) {
    for (const fb::Method* form : {method, method->fallback()}) {
      for (const fb::Step* step : items(form != nullptr ? form->steps() : nullptr)) {
        if (step->kernel_type() != fb::Kernel::Delegate)
          names.insert(fb::EnumNameKernel(step->kernel_type()));
      }
    }
  }
  return names;
}

}  // namespace

std::set<std::string> kernels_of(const Program& program) { return kernels_in(metadata_of(program)); }

std::set<std::string> worker_kernels_of(const Program& program) {
  const File file{&metadata_of(program), program.bytes().subspan(header_of(program).weights_offset)};
  std::set<std::string> names;
  for (const fb::Method* method : *file.metadata->methods()) {
    for (const fb::DelegateInfo* delegate : *method->delegates()) {
      if (text(delegate->backend()) != "remote") continue;
      File part;
      Status status;
      if (!open_file(file.weight(delegate->blob()), FERRULE_CHECK_NO_WEIGHTS, part, status))
        throw Error("the worker's part: " + std::string(status.message()), status.code());
      names.merge(kernels_in(*part.metadata));
    }
  }
  return names;
}

}  // namespace ferrule::tools

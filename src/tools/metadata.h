// Reads the metadata of a loaded program, which the runtime has verified.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "ferrule/runtime.hpp"
#include "format/header.h"
#include "format/program_generated.h"

namespace ferrule::tools {

inline FileHeader header_of(const Program& program) {
  FileHeader header;
  std::memcpy(&header, program.bytes().data(), sizeof(header));
  return header;
}

inline const fb::Program& metadata_of(const Program& program) {
  return *fb::GetProgram(program.bytes().data() + sizeof(FileHeader));
}

/// The items of a list that the file may leave out.
template <class T>
auto items(const flatbuffers::Vector<T>* list) {
  std::vector<typename flatbuffers::Vector<T>::return_type> result;
  for (flatbuffers::uoffset_t i = 0; list != nullptr && i < list->size(); ++i) result.push_back(list->Get(i));
  return result;
}

}  // namespace ferrule::tools

// What a model says of itself around its program, as the messages of Core ML's Model.proto.
#pragma once

#include <string>
#include <vector>

#include "export/coreml/message.h"
#include "export/coreml/mil.h"

namespace ferrule::coreml {

class Description {
 public:
  /// Each takes the port as the program has it, and the name and the value that the source has.
  void add_input(const Variable& port, const std::string& name, ir::Value value);
  void add_output(const Variable& port, const std::string& name, ir::Value value);
  void add_state(const Variable& port);
  void add_metadata(std::string_view key, std::string_view value);

  std::string model_message(int specification, const std::string& program) const;

 private:
  void note_differences(const Variable& port, const std::string& name, ir::Value value);

  Message features_;
  Message metadata_;
};

}  // namespace ferrule::coreml

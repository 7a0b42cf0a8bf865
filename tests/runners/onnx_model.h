// Writes small ONNX models, since only a compile from a source works out how a method may be batched.
#pragma once

#include <string>
#include <vector>

#include "ferrule/compiler.hpp"

namespace ferrule::test {

class OnnxModel {
 public:
  struct Attribute {
    std::string name;
    /// One value is an integer, unless the name is "axes" or "perm".
    std::vector<int64_t> values;
  };

  explicit OnnxModel(std::string method = "forward") : method_(std::move(method)) {}

  /// Each returns its value's name.
  std::string input(const std::string& name, const std::vector<Extent>& shape,
                    ferrule_dtype dtype = FERRULE_FLOAT32);
  /// Noise that depends on the seed alone.
  std::string weights(const std::vector<int64_t>& shape, unsigned seed = 1);
  std::string node(const std::string& op, const std::vector<std::string>& inputs,
                   const std::vector<Attribute>& attributes = {});

  void output(const std::string& name, const std::string& value);

  Program compile(const CompileOptions& options = {}) const { return compile_all({*this}, options); }
  static Program compile_all(const std::vector<OnnxModel>& models, const CompileOptions& options = {},
                             const ferrule_load_options* load_options = nullptr);

 private:
  void add_node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output,
                const std::vector<Attribute>& attributes);
  std::string new_name() { return "value" + std::to_string(values_++); }

  std::string method_;
  std::string graph_;
  int values_ = 0;
};

}  // namespace ferrule::test

// Writes the blocks of a lowered graph as blocks of MIL.
#pragma once

#include <map>
#include <string>

#include "export/aten/graph_writer.h"
#include "export/aten/table.h"
#include "export/coreml/mil.h"
#include "export/coreml/package.h"

namespace ferrule::coreml {

/// What the blocks of one program share.
struct Shared {
  bool in_halves = false;
  /// The operators are those of iOS 18 then, and else those of iOS 15.
  bool has_states = false;
  edge::Ledger names;
  Weights weights;
  std::map<std::string, int> operators;
  /// Constants are in the outermost block. The small ones are known by their message, the others by value.
  std::map<std::string, Variable> small_constants;
  std::map<std::pair<size_t, Element>, Variable> weight_constants;
  std::map<size_t, Reach> constant_reaches;
};

class BlockWriter {
 public:
  BlockWriter(Shared& shared, BlockWriter* outer) : shared_(shared), outer_(outer) {}
  BlockWriter(const BlockWriter&) = delete;
  BlockWriter& operator=(const BlockWriter&) = delete;

  /// A dimension that is new in the value's shape is read from this variable.
  void define(ir::Value value, const Variable& variable);
  void write(const std::vector<ir::Node*>& nodes);
  /// The value with that type, cast if need be.
  Variable tensor(ir::Value value, Element element);
  Variable converted(const Variable& x, Element element);
  Variable reshaped(const Variable& x, const std::vector<int64_t>& shape);
  /// An operation with one result, which gets a new name unless it has one.
  Variable emit(std::string_view op, Variable result, const Arguments& arguments);
  void emit_many(std::string_view op, const Variables& results, Arguments arguments,
                 const std::vector<std::string>& blocks = {});

  std::string finish(const Variables& parameters, const Variables& results) const {
    return operations_.as_block(parameters, results);
  }

 private:
  void write_call(const ir::Node& node, std::string_view op);
  void write_regions(const ir::Node& node);
  std::string write_region(const ir::Block& block, const Variables& parameters, const Variable& condition,
                           Variables& outputs);
  Variables argument(std::string_view parameter, const edge::Given& given, Element real,
                     std::span<const ir::Value>& inputs);
  Variable new_variable(std::string_view stem, const ir::Type& type);
  Reach reach(ir::Value value);

  // In constants.cpp.
  Variable small_constant(Variable type, std::string_view bytes);
  Variable text(std::string_view text);
  Variable flag(bool value);
  Variable real_number(double value, Element element);
  Variable integers(const std::vector<int64_t>& values, std::vector<int64_t> shape);
  Variable stored(ir::Value value, const ir::Tensor& tensor, Element element);
  /// One that repeats its elements is stored without the repeats.
  Variable constant(ir::Value value, Element element);

  // In sizes.cpp. A size is an int32 vector of one element.
  Variable size(const ir::Size& size);
  Variable size_of_atom(const ir::Atom& atom);
  Variable size_vector(const ir::Shape& sizes);
  Variable arithmetic(std::string_view op, const Variable& a, const Variable& b,
                      Element result = Element::kInt);
  Variable scalar(const Variable& x);

  /// In this block or one around it; else null.
  template <class Map>
  const typename Map::mapped_type* find(Map BlockWriter::*map, const typename Map::key_type& key) const {
    const auto found = (this->*map).find(key);
    if (found != (this->*map).end()) return &found->second;
    return outer_ != nullptr ? outer_->find(map, key) : nullptr;
  }

  Shared& shared_;
  BlockWriter* outer_;
  Operations operations_;
  std::map<size_t, Variable> values_;
  std::map<std::pair<std::string, Element>, Variable> casts_;
  std::map<Digest, Variable> sizes_;
  std::map<Digest, Variable> size_vectors_;
  /// By dimension: a tensor, and its axis of that extent.
  std::map<int, std::pair<Variable, int>> dimensions_;
};

}  // namespace ferrule::coreml

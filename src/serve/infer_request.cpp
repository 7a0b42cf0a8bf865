#include "serve/infer_request.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "base/limits.h"
#include "base/parse_number.h"
#include "ferrule/runtime.hpp"
#include "serve/datatypes.h"
#include "serve/json_elements.h"
#include "serve/wording.h"

namespace ferrule::serve {
namespace {

static_assert(std::endian::native == std::endian::little, "binary tensors are used as they arrive");

/// Some clients write null for each field that they leave out.
template <class Field>
void read_fields(JsonReader& json, const Field& field) {
  json.object([&](const std::string& key) {
    if (!json.null() && !field(key)) json.skip();
  });
}

uint64_t read_count(JsonReader& json, std::string_view what) {
  const std::string_view text = json.number();
  if (const std::optional<uint64_t> count = parse_number<uint64_t>(text)) return *count;
  throw Error(fmt::format("{} must be a whole number from 0 to 2^64 - 1, not {}", what, cited(text)));
}

NumberOrText read_number_or_text(JsonReader& json, std::string_view what) {
  if (json.peek() == '"') return json.string();
  return read_count(json, what);
}

std::vector<int64_t> read_shape(JsonReader& json) {
  std::vector<int64_t> shape;
  int64_t product = 1;
  json.array([&] {
    if (shape.size() == FERRULE_MAX_RANK)
      throw Error(fmt::format("its shape has more than {} axes", FERRULE_MAX_RANK));
    shape.push_back(static_cast<int64_t>(std::min<uint64_t>(read_count(json, "a size"), kInt64Max)));
    product = saturating_mul(product, std::max<int64_t>(shape.back(), 1));
    if (product > kMaxElements) throw Error("its shape is too large");
  });
  return shape;
}

void refuse_shared_memory(std::string_view parameter) {
  if (parameter.starts_with("shared_memory_"))
    throw Error("shared memory is not supported: send and fetch tensors in the body");
}

class InputParser {
 public:
  InputParser(JsonReader& json, RequestInput& input) : json_(json), input_(input) {}

  /// Takes its binary data, if it has any, from the start of `tail`.
  void parse(std::string_view& tail) {
    read_fields(json_, [this](const std::string& key) { return read_field(key); });
    if (input_.name.empty()) throw Error("it has no name");
    if (!has_datatype_) throw Error("it has no datatype");
    if (!has_shape_) throw Error("it has no shape");
    if (has_data_ && binary_bytes_) throw Error("it has both data and a binary_data_size");
    if (binary_bytes_) return take_binary(*binary_bytes_, tail);
    if (!has_data_) throw Error("it has no data");
    if (early_data_) input_.elements = read_elements(*early_data_, input_.dtype, input_.shape);
  }

 private:
  static void mark_once(bool& was_seen, const std::string& key) {
    if (std::exchange(was_seen, true)) throw Error("its " + key + " is given twice");
  }

  bool read_field(const std::string& key) {
    if (key == "name") {
      input_.name = json_.string();
    } else if (key == "datatype") {
      mark_once(has_datatype_, key);
      input_.dtype = parse_datatype(json_.string());
    } else if (key == "shape") {
      mark_once(has_shape_, key);
      input_.shape = read_shape(json_);
    } else if (key == "data") {
      mark_once(has_data_, key);
      if (!has_datatype_ || !has_shape_) {
        early_data_ = json_;
        return false;
      }
      input_.elements = read_elements(json_, input_.dtype, input_.shape);
    } else if (key == "parameters") {
      read_fields(json_, [this](const std::string& parameter) {
        refuse_shared_memory(parameter);
        if (parameter != "binary_data_size") return false;
        binary_bytes_ = read_count(json_, parameter);
        return true;
      });
    } else {
      return false;
    }
    return true;
  }

  void take_binary(uint64_t given, std::string_view& tail) {
    const size_t bytes = element_count(input_.view()) * ferrule_dtype_size(input_.dtype);
    if (given != bytes)
      throw Error(fmt::format("its binary_data_size is {}, but its shape needs {} bytes", given, bytes));
    if (bytes > tail.size()) {
      throw Error(
          fmt::format("it needs {} bytes of binary data, but the body has {} left", bytes, tail.size()));
    }
    input_.binary = tail.substr(0, bytes);
    tail.remove_prefix(bytes);
    if (input_.dtype == FERRULE_BOOL &&
        std::ranges::any_of(input_.binary, [](char c) { return (c & ~1) != 0; }))
      throw Error("a BOOL must be the byte 0 or 1");
  }

  JsonReader& json_;
  RequestInput& input_;
  bool has_datatype_ = false, has_shape_ = false, has_data_ = false;
  /// Where data starts that came before its type or its shape.
  std::optional<JsonReader> early_data_;
  std::optional<uint64_t> binary_bytes_;
};

void read_input(JsonReader& json, std::string_view& tail, std::vector<RequestInput>& inputs) {
  RequestInput& input = inputs.emplace_back();
  try {
    InputParser(json, input).parse(tail);
  } catch (const Error& error) {
    throw Error(fmt::format("input {}: {}",
                            input.name.empty() ? std::to_string(inputs.size() - 1) : cited(input.name),
                            error.what()));
  }
}

RequestedOutput read_requested_output(JsonReader& json) {
  RequestedOutput output;
  const auto read_parameter = [&](const std::string& parameter) {
    refuse_shared_memory(parameter);
    if (parameter == "binary_data") {
      output.is_binary = json.boolean();
    } else if (parameter != "classification") {
      return false;
    } else if (read_count(json, parameter) != 0) {
      throw Error("classification is not supported: ask for the output itself");
    }
    return true;
  };
  read_fields(json, [&](const std::string& key) {
    if (key == "name") output.name = json.string();
    if (key == "parameters") read_fields(json, read_parameter);
    return key == "name" || key == "parameters";
  });
  if (output.name.empty()) throw Error("a requested output has no name");
  return output;
}

bool read_request_parameter(JsonReader& json, const std::string& key, InferRequest& request) {
  if (key == "binary_data_output") {
    request.wants_binary = json.boolean();
  } else if (key == "sequence_id") {
    NumberOrText id = read_number_or_text(json, key);
    const std::string* text = std::get_if<std::string>(&id);
    if (text != nullptr && text->size() > kMostSequenceIdBytes)
      throw Error(fmt::format("the sequence_id is longer than {} bytes", kMostSequenceIdBytes));
    if (text != nullptr ? !text->empty() : std::get<uint64_t>(id) != 0) request.sequence = std::move(id);
  } else if (key == "sequence_start") {
    request.starts_sequence = json.boolean();
  } else if (key == "sequence_end") {
    request.ends_sequence = json.boolean();
  } else if (key == "index") {
    request.method = read_number_or_text(json, key);
  } else {
    return false;
  }
  return true;
}

}  // namespace

InferRequest parse_infer_request(std::string_view body, std::optional<size_t> json_bytes, size_t max_depth) {
  const size_t split = json_bytes.value_or(body.size());
  if (split > body.size()) {
    throw Error(
        fmt::format("Inference-Header-Content-Length is {}, but the body has {} bytes", split, body.size()));
  }
  JsonReader json(body.substr(0, split), max_depth);
  std::string_view tail = body.substr(split);
  InferRequest request;
  bool has_inputs = false;
  read_fields(json, [&](const std::string& key) {
    if (key == "id") {
      request.id = json.string();
    } else if (key == "inputs") {
      has_inputs = true;
      json.array([&] { read_input(json, tail, request.inputs); });
    } else if (key == "outputs") {
      json.array([&] { request.outputs.push_back(read_requested_output(json)); });
    } else if (key == "parameters") {
      read_fields(json, [&](const std::string& name) { return read_request_parameter(json, name, request); });
    } else {
      return false;
    }
    return true;
  });
  json.expect_end();
  if (!has_inputs) throw Error("the request has no \"inputs\"");
  if (!tail.empty()) throw Error(fmt::format("the body's last {} bytes belong to no input", tail.size()));
  if ((request.starts_sequence || request.ends_sequence) && !request.sequence)
    throw Error("sequence_start and sequence_end need a sequence_id that is not 0 or empty");
  return request;
}

}  // namespace ferrule::serve

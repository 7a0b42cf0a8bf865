#include "tools/samples.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <string_view>
#include <type_traits>
#include <utility>

#include "base/dtype.h"
#include "tools/size_search.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr std::chrono::seconds kLongestSearch{10};
constexpr size_t kLargestPickedInputBytes = size_t{1} << 28;

/// The standard fixes what this engine gives, but not what its distributions make of it.
template <class T>
T noise(std::mt19937_64& bits, const ferrule_port& port) {
  if constexpr (std::is_same_v<T, Bool>) {
    return Bool((bits() & 1) != 0);
  } else if constexpr (std::is_integral_v<T>) {
    const auto first = static_cast<uint64_t>(port.sample_min);
    const uint64_t choices = static_cast<uint64_t>(port.sample_max) - first + 1;
    return static_cast<T>(first + (choices == 0 ? bits() : bits() % choices));
  } else {
    return T(static_cast<float>(bits() >> 40) * 0x1p-23F - 1.0F);
  }
}

Array noise_array(const ferrule_port& port, const Shape& shape, std::seed_seq seed) {
  std::mt19937_64 bits(seed);
  Array array = Array::zeros(port.dtype, shape);
  visit_dtype(static_cast<DType>(port.dtype), [&]<class T>(T) {
    for (size_t at = 0; at < array.bytes.size(); at += sizeof(T)) {
      const T value = noise<T>(bits, port);
      std::memcpy(&array.bytes[at], &value, sizeof(T));
    }
  });
  return array;
}

bool is_batch_axis(const ferrule_port& port, size_t axis) {
  const std::string_view label = port.labels[axis];
  return (axis == 0 && port.rank > 1) || label.starts_with("batch") || label.starts_with("Batch");
}

}  // namespace

Samples::Samples(Program program, SampleRequest request)
    : program_(std::move(program)), options_(std::move(request.instance)), seed_(request.seed) {
  for (const ferrule_port& port : program_.ports(FERRULE_INPUT, method())) {
    inputs_.push_back({port, std::nullopt, {port.shape, port.shape + port.rank}});
  }
  for (auto& [name, shape] : request.shapes) {
    byte_count(FERRULE_UINT8, shape);
    Input& input = inputs_[program_.find_port(FERRULE_INPUT, name, method())];
    input.shape = std::move(shape);
    input.is_shaped_by_user = true;
  }
  std::stable_partition(request.given.begin(), request.given.end(),
                        [](const NamedArray& given) { return !given.name.empty(); });
  for (NamedArray& given : request.given) take(std::move(given));
  follow_known_sizes();
  pick_sizes();
}

void Samples::take(NamedArray given) {
  for (const ferrule_port& state : program_.ports(FERRULE_STATE, method())) {
    if (given.name == state.name) return given_state_.push_back(std::move(given));
  }
  const auto input =
      given.name.empty()
          ? std::ranges::find_if(inputs_, [](const Input& candidate) { return !candidate.given; })
          : inputs_.begin() + static_cast<ptrdiff_t>(program_.find_port(FERRULE_INPUT, given.name, method()));
  if (input == inputs_.end()) {
    throw Error("too many inputs were given: the model takes " + std::to_string(inputs_.size()));
  }
  if (input->given) throw Error("input " + in_quotes(given.name) + " is given twice");
  input->shape = given.array.shape;
  input->given = std::move(given.array);
}

void Samples::follow_known_sizes() {
  std::map<std::string_view, int64_t> known;
  const auto learn = [&](const ferrule_port& port, const Shape& shape) {
    if (shape.size() != port.rank) return;
    for (size_t axis = 0; axis < port.rank; ++axis) {
      if (port.shape[axis] < 0 && shape[axis] >= 0) known.emplace(port.labels[axis], shape[axis]);
    }
  };
  for (const Input& input : inputs_) learn(input.port, input.shape);
  const std::vector<ferrule_port> states = program_.ports(FERRULE_STATE, method());
  for (const auto& [name, array] : given_state_) {
    learn(states[program_.find_port(FERRULE_STATE, name, method())], array.shape);
  }
  for (Input& input : inputs_) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      int64_t& size = input.shape[axis];
      if (size < 0 && known.contains(input.port.labels[axis])) size = known[input.port.labels[axis]];
    }
  }
}

void Samples::pick_sizes() {
  std::vector<OpenSize> sizes;
  std::map<std::string_view, size_t> size_by_label;
  std::vector<std::pair<int64_t*, size_t>> places;
  std::vector<const Input*> open_inputs;
  bool are_images = false;
  for (Input& input : inputs_) {
    const ferrule_port& port = input.port;
    if (std::ranges::count(input.shape, -1) == 0) continue;
    open_inputs.push_back(&input);
    are_images |= port.rank == 4 && input.shape[2] < 0 && (input.shape[1] < 0 || input.shape[3] < 0);
    for (size_t axis = 0; axis < port.rank; ++axis) {
      if (input.shape[axis] >= 0) continue;
      const auto [entry, is_new] = size_by_label.emplace(port.labels[axis], sizes.size());
      if (is_new) sizes.push_back({port.min_shape[axis], port.max_shape[axis], is_batch_axis(port, axis)});
      places.emplace_back(&input.shape[axis], entry->second);
    }
  }
  if (sizes.empty()) return;

  Instance probe = instance(1);
  std::optional<Error> first_refusal;
  bool accepted = false;
  const auto deadline = std::chrono::steady_clock::now() + kLongestSearch;
  search_sizes(sizes, are_images, [&](std::span<const int64_t> values) {
    for (const auto& [place, size] : places) *place = values[size];
    std::vector<std::string> shapes;
    for (const Input* input : open_inputs) {
      shapes.push_back(printable(input->port.name) + '=' + shape_text(input->shape));
    }
    picked_shapes_ = joined(shapes, " ");
    try {
      try_shapes(probe);
      accepted = true;
    } catch (const Error& refusal) {
      if (!first_refusal) {
        first_refusal.emplace(std::string(refusal.what()) + "\n  that was with noise of " + picked_shapes_ +
                                  ", and other sizes failed too: give the shapes, or real inputs",
                              refusal.code());
      }
    }
    return accepted || std::chrono::steady_clock::now() > deadline;
  });
  if (!accepted) throw Error(*first_refusal);
}

void Samples::try_shapes(Instance& instance) const {
  std::vector<ferrule_tensor> without_data;
  for (const Input& input : inputs_) {
    const ferrule_dtype dtype = input.given ? input.given->dtype : input.port.dtype;
    if (!input.given && byte_count(dtype, input.shape) > kLargestPickedInputBytes) {
      throw Error("input " + in_quotes(input.port.name) + " would be very large");
    }
    without_data.push_back({nullptr, dtype, input.shape.size(), input.shape.data(), nullptr});
  }
  instance.prepare(without_data);
  instance.run(views_of(inputs(0)));
}

std::vector<Shape> Samples::shapes() const {
  std::vector<Shape> shapes;
  shapes.reserve(inputs_.size());
  for (const Input& input : inputs_) shapes.push_back(input.shape);
  return shapes;
}

std::vector<Array> Samples::inputs(uint64_t call) const { return inputs(call, shapes()); }

std::vector<Array> Samples::inputs(uint64_t call, std::span<const Shape> shapes) const {
  std::vector<Array> arrays;
  for (const Input& input : inputs_) {
    // A scalar such as a sample rate may decide which sizes are accepted, so it stays as the search had it.
    const bool is_held =
        !picked_shapes_.empty() && input.port.rank == 0 && !is_float(static_cast<DType>(input.port.dtype));
    arrays.push_back(input.given
                         ? *input.given
                         : noise_array(input.port, shapes[arrays.size()],
                                       {seed_, seed_ >> 32, is_held ? 0 : call, uint64_t{arrays.size()}}));
  }
  return arrays;
}

std::string Samples::note() const {
  std::vector<std::string> left_out;
  for (const Input& input : inputs_) {
    if (!input.given) left_out.push_back(in_quotes(input.port.name));
  }
  std::vector<std::string> parts;
  if (!left_out.empty() && left_out.size() < inputs_.size())
    parts.push_back("noise stands in for " + joined(left_out, ", "));
  if (!picked_shapes_.empty()) parts.push_back("picked sizes for the noise: " + picked_shapes_);
  return joined(parts, "; ");
}

Instance Samples::instance(size_t threads) const {
  InstanceOptions options = options_;
  options.threads = threads;
  Instance instance(program_, options);
  restart(instance);
  return instance;
}

void Samples::restart(Instance& instance) const {
  instance.reset();
  for (const auto& [name, array] : given_state_) {
    instance.set_state(program_.find_port(FERRULE_STATE, name, method()), array.view());
  }
}

}  // namespace ferrule::tools

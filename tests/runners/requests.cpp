#include "runners/requests.h"

#include <cmath>
#include <cstring>
#include <random>

namespace ferrule::test {

std::vector<Input> Feeds::inputs() const {
  std::vector<Input> inputs;
  for (const Array& each : arrays)
    inputs.push_back(
        {each.name, {each.bytes.data(), each.dtype, each.shape.size(), each.shape.data(), nullptr}});
  return inputs;
}

Array noise(std::string name, std::vector<int64_t> shape, unsigned seed) {
  std::vector<float> values(element_count(view<float>(nullptr, shape)));
  std::minstd_rand engine(seed + 1);
  for (float& value : values) value = static_cast<float>(engine() % 2001) / 1000 - 1;
  return array_of(std::move(name), std::move(shape), values);
}

Array words(std::vector<int64_t> shape, unsigned seed) {
  std::vector<int64_t> ids(element_count(view<int64_t>(nullptr, shape)));
  std::minstd_rand engine(seed + 1);
  for (int64_t& id : ids) id = static_cast<int64_t>(engine() % kWords);
  return array_of("ids", std::move(shape), ids);
}

Feeds sentences(const std::vector<std::string>& masks, unsigned seed) {
  const std::vector<int64_t> shape{std::ssize(masks), std::ssize(masks[0])};
  std::vector<int64_t> mask;
  for (const std::string& row : masks) {
    for (const char digit : row) mask.push_back(digit - '0');
  }
  return {words(shape, seed), array_of("mask", shape, mask)};
}

OnnxModel lookup_model(Extent batch, std::string method) {
  OnnxModel model(std::move(method));
  const std::string ids = model.input("ids", {std::move(batch)}, FERRULE_INT64);
  model.output("y", model.node("Tanh", {model.node("Gather", {model.weights({kWords, kWidth}), ids})}));
  return model;
}

OnnxModel sum_model() {
  OnnxModel model;
  const std::string x = model.input("x", {1}, FERRULE_INT64);
  const std::string sum = model.node("Add", {model.input("sum", {1}, FERRULE_INT64), x});
  model.output("y", sum);
  model.output("word", model.node("Gather", {model.weights({kWords, 1}), x}));
  model.output("next", sum);
  return model;
}

OnnxModel encoder_model(bool reads_padding, ferrule_dtype mask_dtype) {
  OnnxModel model;
  const std::string ids = model.input("ids", {"batch", "length"}, FERRULE_INT64);
  const std::string mask =
      model.node("Cast", {model.input("mask", {"batch", "length"}, mask_dtype)}, {{"to", {FERRULE_FLOAT32}}});
  const auto layer = [&](const std::string& x, unsigned seed) {
    return model.node("Tanh", {model.node("MatMul", {x, model.weights({kWidth, kWidth}, seed)})});
  };
  const std::string x = layer(model.node("Gather", {model.weights({kWords, kWidth}), ids}), 2);
  const std::string masked = model.node("Mul", {x, model.node("Unsqueeze", {mask}, {{"axes", {2}}})});
  const auto sum = [&](const std::string& value, int64_t keep) {
    return model.node("ReduceSum", {value}, {{"axes", {1}}, {"keepdims", {keep}}});
  };
  model.output("tokens", layer(model.node("Add", {x, sum(reads_padding ? x : masked, 1)}), 3));
  model.output("pooled", sum(masked, 0));
  return model;
}

std::vector<float> floats_of(const Output& output) {
  const std::span<const float> values = elements<float>(output.view());
  return {values.begin(), values.end()};
}

Outputs run_alone(const Program& program, const Feeds& feeds, size_t method) {
  Instance instance(program, {.method = method});
  std::vector<ferrule_tensor> tensors;
  for (const Input& input : feeds.inputs()) tensors.push_back(input.tensor);
  instance.run(tensors);
  Outputs outputs;
  for (const ferrule_port& port : program.ports(FERRULE_OUTPUT, method)) {
    const ferrule_tensor result = instance.output(outputs.size());
    const size_t bytes = element_count(result) * ferrule_dtype_size(result.dtype);
    outputs.push_back({port.name,
                       result.dtype,
                       {result.shape, result.shape + result.rank},
                       std::make_unique<std::byte[]>(bytes)});
    std::copy_n(static_cast<const std::byte*>(result.data), bytes, outputs.back().data.get());
  }
  return outputs;
}

::testing::AssertionResult agree(const Outputs& got, const Outputs& expected) {
  if (got.size() != expected.size()) return ::testing::AssertionFailure() << got.size() << " outputs";
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i].name != expected[i].name || got[i].dtype != expected[i].dtype ||
        got[i].shape != expected[i].shape)
      return ::testing::AssertionFailure()
             << got[i].name << " has shape " << ::testing::PrintToString(got[i].shape);
    const size_t count = element_count(got[i].view());
    if (got[i].dtype != FERRULE_FLOAT32) {
      if (std::memcmp(got[i].data.get(), expected[i].data.get(), count * ferrule_dtype_size(got[i].dtype)) ==
          0)
        continue;
      return ::testing::AssertionFailure() << got[i].name << " differs";
    }
    const std::vector<float> a = floats_of(got[i]);
    const std::vector<float> b = floats_of(expected[i]);
    for (size_t j = 0; j < count; ++j) {
      if (!(std::abs(a[j] - b[j]) <= 1e-4F))
        return ::testing::AssertionFailure()
               << got[i].name << "[" << j << "] is " << a[j] << ", not " << b[j];
    }
  }
  return ::testing::AssertionSuccess();
}

Failure failure_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return {error.code(), error.what()};
  }
  return {};
}

Failure failure_of(std::future<Outputs>& future) {
  return failure_of([&] { future.get(); });
}

Stall::Stall(Runner& runner, const Feeds& feeds, const RequestOptions& options) {
  const auto entered = std::make_shared<std::promise<void>>();
  std::future<void> has_entered = entered->get_future();
  runner.submit(feeds.inputs(), options,
                [entered, ended = ended_.get_future().share()](Outputs, const std::exception_ptr& error) {
                  EXPECT_FALSE(error);
                  entered->set_value();
                  if (!error) ended.wait();
                });
  has_entered.wait();
}

void Stall::end() {
  if (!std::exchange(has_ended_, true)) ended_.set_value();
}

RunnerStats submit_together(Runner& runner, const std::vector<Feeds>& requests, Futures& futures) {
  Stall stall(runner, requests.front());
  const RunnerStats before = runner.stats();
  for (const Feeds& feeds : requests) futures.push_back(runner.submit(feeds.inputs()));
  stall.end();
  for (const std::future<Outputs>& future : futures) future.wait();
  RunnerStats added = runner.stats();
  for (const auto count :
       {&RunnerStats::succeeded, &RunnerStats::batches, &RunnerStats::packed_batches, &RunnerStats::rows,
        &RunnerStats::row_capacity, &RunnerStats::tokens, &RunnerStats::padding_tokens})
    added.*count -= before.*count;
  return added;
}

RunnerStats expect_answers_as_alone(Runner& runner, const std::vector<Feeds>& requests,
                                    const Program& oracle) {
  Futures futures;
  const RunnerStats added = submit_together(runner, requests, futures);
  for (size_t i = 0; i < requests.size(); ++i)
    EXPECT_TRUE(agree(futures[i].get(), run_alone(oracle, requests[i]))) << "request " << i;
  return added;
}

}  // namespace ferrule::test

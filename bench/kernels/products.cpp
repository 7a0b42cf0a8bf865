// How near the products come to the peak of one core. FLOPs count every tap, those in the padding too, as is
// the custom. Conv skips those, so a small image can show more than 100%.
#include <algorithm>
#include <memory>
#include <string>

#include "backends/cpu/run/panels.h"
#include "base/kinds.h"
#include "kernels/timed_step.h"

namespace ferrule::cpu::bench {
namespace {

constexpr int kRounds = 21;

void add(const std::string& name, const TimedStep& step) {
  benchmark::RegisterBenchmark(name.c_str(), time_step, step)
      ->Iterations(kRounds)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

std::string joined(const std::vector<int64_t>& extents) {
  std::string text;
  for (const int64_t extent : extents) text += (text.empty() ? "" : "x") + std::to_string(extent);
  return text;
}

Operand panels(int64_t groups, int64_t rows, int64_t columns) {
  return dense({groups, ceil_div(columns, kPanelWidth), rows, kPanelWidth});
}

std::unique_ptr<fb::EpilogueT> epilogue(UnaryKind activation) {
  auto result = std::make_unique<fb::EpilogueT>();
  result->activation = std::make_unique<fb::Activation>(static_cast<uint8_t>(activation), 0.0F, 0.0F);
  return result;
}

void add_dense(const std::string& family, int64_t m, int64_t k, int64_t n) {
  fb::DenseT attributes;
  attributes.epilogue = epilogue(UnaryKind::kIdentity);
  TimedStep step{{},
                 {dense({m, k}), panels(1, k, n), dense({n}), {}, {}, {}},
                 dense({m, n}),
                 {},
                 static_cast<double>(2 * m * k * n)};
  step.kernel.Set(std::move(attributes));
  add("dense/" + family + "/" + joined({m, k, n}), step);
  step.has_cold_weights = true;
  if (family == "bert") add("dense/cold/" + joined({m, k, n}), step);
}

void add_matmul(int64_t batch, int64_t m, int64_t k, int64_t n) {
  TimedStep step{{},
                 {dense({batch, m, k}), dense({batch, k, n})},
                 dense({batch, m, n}),
                 {},
                 static_cast<double>(2 * batch * m * k * n)};
  step.kernel.Set(fb::MatMulT{});
  add("matmul/" + joined({batch, m, k, n}), step);
}

/// Padded by half the window. The window is square, unless the height is 1.
struct Layer {
  int64_t height;
  int64_t width;
  int64_t inputs;
  int64_t outputs;
  int size = 1;
  int stride = 1;
  int groups = 1;
  bool transposed = false;
};

void add_conv(const std::string& family, UnaryKind activation, const Layer& layer) {
  const fb::Window unit(1, 1, 1);
  const fb::Window across(layer.size, layer.stride, 1);
  const fb::Window down = layer.height == 1 ? unit : across;
  const auto outputs = [&](int64_t inputs, const fb::Window& window) {
    return layer.transposed ? inputs * window.stride() : ceil_div(inputs, window.stride());
  };
  const Operand x = dense({1, 1, layer.height, layer.width, layer.inputs});
  const Operand y = dense({1, 1, outputs(layer.height, down), outputs(layer.width, across), layer.outputs});
  const bool depthwise = layer.groups == layer.inputs && layer.groups == layer.outputs;
  const int64_t depth = layer.inputs / layer.groups * down.size() * across.size();
  const int64_t positions = layer.transposed ? x.count() / layer.inputs : y.count() / layer.outputs;
  const int64_t matrices = depthwise ? 1 : layer.groups;

  fb::ConvT attributes;
  attributes.windows = {unit, down, across};
  attributes.groups = layer.groups;
  attributes.transposed = layer.transposed;
  attributes.weights = depthwise ? fb::ConvWeights::Depthwise : fb::ConvWeights::Panels;
  attributes.epilogue = epilogue(activation);
  TimedStep step{{},
                 {x, panels(matrices, depth, layer.outputs / matrices), dense({layer.outputs}), {}, {}, {}},
                 y,
                 {0, down.size() / 2, across.size() / 2},
                 static_cast<double>(2 * positions * depth * layer.outputs)};
  step.kernel.Set(std::move(attributes));
  add("conv/" + family + "/" + joined({layer.height, layer.width, layer.inputs}) + "-" +
          std::to_string(layer.outputs) + "/k" + std::to_string(layer.size) + "s" +
          std::to_string(layer.stride) + "g" + std::to_string(layer.groups) + (layer.transposed ? "t" : ""),
      step);
}

void add_convs(const std::string& family, UnaryKind activation, const std::vector<Layer>& layers) {
  for (const Layer& layer : layers) add_conv(family, activation, layer);
}

/// The heads are views of [tokens, heads * width], and the mask has one row.
void add_attention(int64_t heads, int64_t tokens, int64_t width) {
  const Operand view{DType::kFloat32, 4, {1, heads, tokens, width}, {0, width, heads * width, 1}};
  const Operand mask{DType::kFloat32, 4, {1, heads, tokens, tokens}, {0, 0, 0, 1}};
  fb::AttentionT attributes;
  attributes.scale = 0.125F;
  TimedStep step{
      {}, {view, view, view, mask}, view, {}, static_cast<double>(4 * heads * tokens * tokens * width)};
  step.kernel.Set(attributes);
  add("attention/" + joined({heads, tokens, width}), step);
}

void add_large_products() {
  for (const int64_t hidden : {768, 384}) {
    add_dense("bert", 128, hidden, hidden);
    add_dense("bert", 128, hidden, 4 * hidden);
    add_dense("bert", 128, 4 * hidden, hidden);
  }
  const std::vector<Layer> resnet = {{56, 56, 64, 64, 3},   {56, 56, 64, 256},   {28, 28, 128, 128, 3},
                                     {14, 14, 256, 256, 3}, {14, 14, 1024, 256}, {7, 7, 512, 512, 3},
                                     {7, 7, 512, 2048}};
  for (const Layer& layer : resnet) {
    add_dense("resnet", layer.height * layer.width, layer.inputs * layer.size * layer.size, layer.outputs);
  }
  add_convs("resnet", UnaryKind::kRelu, resnet);
  add_matmul(1, 512, 512, 512);
  add_matmul(12, 128, 64, 128);
  for (const int64_t tokens : {16, 64, 128, 256}) add_attention(12, tokens, 32);
  add_attention(12, 512, 64);
}

void add_small_products() {
  add_convs("mobile", UnaryKind::kRelu,
            {{320, 320, 3, 16, 3, 2},
             {160, 160, 16, 16},
             {80, 80, 16, 64},
             {80, 80, 64, 64},
             {40, 40, 64, 1},
             {40, 40, 64, 10}});
  add_convs("depthwise", UnaryKind::kRelu,
            {{160, 160, 16, 16, 3, 1, 16},
             {80, 80, 64, 64, 3, 1, 64},
             {40, 40, 64, 64, 3, 1, 64},
             {13, 13, 128, 128, 3, 1, 128},
             {104, 104, 32, 32, 3, 2, 32},
             {56, 56, 144, 144, 3, 1, 144},
             {14, 14, 512, 512, 3, 1, 512},
             {28, 28, 256, 256, 3, 1, 256},
             {28, 28, 240, 240, 5, 1, 240},
             {40, 40, 1, 1, 3},
             {40, 40, 10, 10, 3, 1, 10}});
  add_convs("silu", UnaryKind::kSilu,
            {{208, 208, 12, 16, 3}, {52, 52, 64, 64}, {13, 13, 256, 128}, {52, 52, 64, 64, 3, 1, 64}});
  add_convs("digits", UnaryKind::kRelu,
            {{28, 28, 1, 32, 3}, {14, 14, 32, 72, 3}, {28, 28, 1, 8, 5}, {14, 14, 8, 16, 5}});
  add_convs("audio", UnaryKind::kRelu,
            {{1, 4, 129, 128, 3},
             {1, 4, 128, 64, 3, 2},
             {1, 1, 64, 128, 3},
             {1, 33, 16, 8},
             {1, 65, 16, 16, 5, 2, 2},
             {1, 33, 16, 16, 5, 2, 2, true},
             {1, 65, 16, 2, 5, 2, 1, true}});
  for (const int64_t rows : {1, 2, 4}) add_dense("few", rows, 256, 258);
  add_dense("few", 16, 384, 1536);
  add_dense("few", 1, 16, 16);
}

}  // namespace
}  // namespace ferrule::cpu::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  ferrule::cpu::bench::add_large_products();
  ferrule::cpu::bench::add_small_products();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}

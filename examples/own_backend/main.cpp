// Registers both halves of the backend, for a model whose one input is float32 of a fixed shape:
//
//   sparse_example compile model.onnx model.fer
//   sparse_example run model.fer < numbers.txt
#include <array>
#include <ferrule/compiler.hpp>
#include <iostream>
#include <iterator>

#include "sparse.h"

namespace {

void compile(const std::string& model, const std::string& output) {
  ferrule::CompileOptions options;
  options.extra_backends = {sparse::compile_half()};
  options.backends = {sparse::kName};
  options.on_warning = [](const std::string& warning) { std::cerr << "warning: " << warning << '\n'; };
  ferrule::compile_to_file(std::array{ferrule::Source::file(model)}, output, options);
}

void run(const std::string& path) {
  const ferrule_backend* const backend = sparse::run_half();
  // The backend verifies its blob itself, as it must: the checksum covers only small weights by default.
  const ferrule_load_options options{.struct_size = sizeof(options),
                                     .weight_check = FERRULE_CHECK_NO_WEIGHTS,
                                     .backends = &backend,
                                     .backend_count = 1};
  const ferrule::Program program = ferrule::Program::load(path, &options);
  const ferrule_port port = program.ports(FERRULE_INPUT).at(0);
  const std::vector<float> numbers(std::istream_iterator<float>(std::cin), {});
  const ferrule_tensor input = ferrule::view(numbers.data(), {port.shape, port.rank});
  if (numbers.size() != ferrule::element_count(input))
    throw ferrule::Error("the numbers do not fill the input");

  ferrule::Instance instance(program);
  instance.run({&input, 1});
  for (const float y : ferrule::elements<float>(instance.output(0))) std::cout << y << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "compile") {
    compile(words[1], words[2]);
  } else if (words.size() == 2 && words[0] == "run") {
    run(words[1]);
  } else {
    std::cerr << "usage: sparse_example compile MODEL.onnx FILE.fer, or sparse_example run FILE.fer\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}

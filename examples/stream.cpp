// Compiles a model whose output `h_out` feeds its input `h_in`, and gives it one number a call:
//
//   example_cpp model.onnx 1 2 3
#include <array>
#include <cstdlib>
#include <ferrule/compiler.hpp>
#include <iostream>

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: " << argv[0] << " MODEL.onnx NUMBER...\n";
    return 2;
  }
  try {
    ferrule::CompileOptions options;
    options.state = {{"h_out", "h_in"}};
    ferrule::Instance instance(ferrule::compile(argv[1], options));

    const std::array<int64_t, 1> shape = {1};
    for (int i = 2; i < argc; ++i) {
      const float x = std::strtof(argv[i], nullptr);
      instance.run(std::array{ferrule::view(&x, shape)});
      for (const float y : ferrule::elements<float>(instance.output(0))) std::cout << y << '\n';
    }
  } catch (const ferrule::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

// Uses each of the other libraries: compiles a model for a backend, and has a runner call it on zeros.
//
//   serve MODEL BACKEND
#include <ferrule/compiler.hpp>
#include <ferrule/runners.hpp>
#include <iostream>

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  const ferrule::Program program = ferrule::compile(arguments[1], {.backends = {arguments[2]}});
  const ferrule_port port = program.ports(FERRULE_INPUT).at(0);
  ferrule_tensor input{nullptr, port.dtype, port.rank, port.shape, nullptr};
  const std::vector<float> zeros(ferrule::element_count(input));
  input.data = zeros.data();
  const ferrule::Input inputs[] = {{port.name, input}};
  const ferrule::Outputs outputs = ferrule::ModelRunner(program).run(inputs);
  for (const float value : ferrule::elements<float>(outputs.at(0).view())) std::cout << value << '\n';
  return 0;
} catch (const ferrule::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}

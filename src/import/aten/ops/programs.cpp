// Calling a compiled program.
#include "custom/program_call.h"
#include "import/aten/operators.h"

namespace ferrule::aten {
namespace {

Item call_program(Call& call) {
  const ir::Tensor* file = call.tensor("program").constant();
  if (file == nullptr) fail("the program must be a constant");
  return custom::call_program(call.builder(), *file, call.integer("method"), call.tensors("inputs"));
}

constexpr Row kRows[] = {
    {"ferrule::call_program(Tensor program, Tensor[] inputs, int method=0)", call_program},
};

}  // namespace

extern const Family kProgramsFamily{"Compiled programs", kRows};

}  // namespace ferrule::aten

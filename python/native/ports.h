// Matches the arrays that a caller gives with a method's inputs, outputs or states.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "arrays.h"
#include "bindings.h"

namespace ferrule::python {

struct Port {
  ferrule_port info;
  /// Interned, so that a dict finds it by identity.
  nb::object name;
};

/// A dict, or else a list or a tuple. Any other mapping is copied to a dict.
nb::object as_dict_or_list(nb::handle arrays, const char* argument);

/// It never changes, so threads can share it.
struct Ports {
  Ports(const Program& program, size_t method, ferrule_port_kind kind);

  /// Fills `given`, which has a place for each port, from a dict by name, which may leave some out, or from a
  /// list of all of them in order.
  void match(nb::handle arrays, const char* argument, std::span<nb::object> given) const;

  ferrule_port_kind kind;
  std::vector<Port> list;
};

/// The inputs of one call. It can be used again after `release`.
class BorrowedInputs {
 public:
  explicit BorrowedInputs(const Ports& ports);

  /// One tensor for each port, in order.
  std::span<const ferrule_tensor> borrow(nb::handle inputs);
  void release();

 private:
  const Ports& ports_;
  std::vector<nb::object> given_;
  std::vector<BorrowedArray> borrowed_;
  std::vector<ferrule_tensor> tensors_;
};

}  // namespace ferrule::python

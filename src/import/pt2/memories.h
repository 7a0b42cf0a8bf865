// as_strided counts in memory as torch laid it out, while the importer takes all memory to be row-major.
#pragma once

#include <map>
#include <set>
#include <string>

#include "import/aten/program.h"
#include "import/pt2/fields.h"

namespace ferrule::pt2 {

/// Follows which tensor's memory each view lies in.
class Memories {
 public:
  /// For each node in turn, before it joins `graph`. `operand` is what the file records of its first
  /// argument. Where the two layouts differ, the node gets a copy in torch's.
  void follow(aten::Node& node, const Json& operand, aten::Graph& graph);

 private:
  struct Owner {
    std::string name;
    const Json* recorded = nullptr;
  };

  void lay_out_as_torch(aten::Node& node, const Json& operand, const Owner& owner, aten::Graph& graph);

  std::map<std::string, Owner> owners_;
  std::set<std::string> copied_;
};

}  // namespace ferrule::pt2

// The table from the IR's operators to MIL's. Each file under ops/ holds a family. It is laid over the table
// of export/aten, whose sweeps it uses: a node for which a row returns nothing, or that has no row, takes
// that table's formula or its decomposition. ops/borrowed.cpp has the few calls that those formulas make.
#pragma once

#include "export/aten/table.h"
#include "export/coreml/mil.h"

namespace ferrule::coreml {

using namespace importing;
using edge::Given;
using edge::Row;
using edge::Site;

/// Before the name of an operator of MIL's, in an edge::AtenCall.
inline constexpr std::string_view kMilPrefix = "mil::";
/// In the place of an operator, for what MIL holds just as it holds the input.
inline constexpr std::string_view kAlias = "alias";

/// Every argument that has a default is to be given, since Core ML fills in none. A number is a constant, a
/// size is an int32 and a list of sizes is a vector. An absent value is left out.
Values call_many(ir::Builder& builder, std::vector<ir::Type> types, std::string_view op,
                 edge::GivenKeywords arguments);
Value call(const Site& s, const ir::Type& type, std::string_view op, edge::GivenKeywords arguments);
/// For a result of the type that the node gives.
Values becomes(const Site& s, std::string_view op, edge::GivenKeywords arguments);
/// The same elements, under another type of the IR.
Value alias(const Site& s, Value x, const ir::Type& type);

/// The operator's name if MIL has it, or else nothing.
std::string_view mil_operator(const ir::Node& node);

extern const std::span<const Row> kElementwiseRows, kIndexingRows, kLayerRows, kMovementRows, kRecurrentRows,
    kReductionRows, kSourceRows, kWindowRows;
/// By the names of PyTorch's operators.
extern const std::span<const Row> kBorrowedRows;

/// The node on tensors of no more axes than MIL takes, between reshapes. Nothing if it has no need of that.
Values with_fewer_axes(const Site& s);

}  // namespace ferrule::coreml

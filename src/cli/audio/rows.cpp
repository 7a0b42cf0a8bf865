#include "cli/audio/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "base/checked.h"
#include "base/dtype.h"
#include "base/strided_copy.h"
#include "cli/array_files.h"
#include "cli/audio/sound_writer.h"
#include "tools/metadata.h"
#include "tools/wording.h"

namespace ferrule::cli {
namespace {

constexpr size_t kTextBytesInWrite = size_t{1} << 16;

/// A spreadsheet takes a cell for a formula by its first character, even between quotes.
std::string csv_heading(const std::string& name) {
  std::string cell = tools::printable(name);
  if (cell.find_first_of("=+-@") == 0) cell.insert(0, "'");
  if (cell.find_first_of("\",;") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

size_t row_bytes(const tools::Array& rows) {
  return tools::byte_count(rows.dtype, std::span(rows.shape).subspan(1));
}

void append_cells(const tools::Array& rows, size_t row, std::string& text) {
  const size_t bytes = row_bytes(rows);
  visit_dtype(static_cast<DType>(rows.dtype), [&]<class T>(T stored) {
    for (size_t at = row * bytes; at < (row + 1) * bytes; at += sizeof(T)) {
      std::memcpy(&stored, &rows.bytes[at], sizeof(T));
      if constexpr (std::is_same_v<T, Bool>) {
        text += static_cast<bool>(stored) ? ",1" : ",0";
      } else {
        using Shown = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
        fmt::format_to(std::back_inserter(text), ",{}", static_cast<Shown>(stored));
      }
    }
  });
}

}  // namespace

bool RowWriter::can_write(const std::string& path) {
  return ending_of(path) == ".csv" || path.ends_with(".npz") || path.ends_with(".npy");
}

RowWriter::RowWriter(std::string path, const Program& program, size_t method, int rate, int64_t block)
    : path_(std::move(path)), rate_(rate) {
  const fb::Method& stored = *tools::metadata_of(program).methods()->Get(static_cast<uint32_t>(method));
  for (const ferrule_port& port : program.ports(FERRULE_OUTPUT, method)) {
    const fb::Timing* timing = stored.outputs()->Get(static_cast<uint32_t>(outputs_.size()))->timing();
    Output& output = outputs_.emplace_back(Output{.port = port, .samples = block});
    if (timing == nullptr) continue;
    output.rows = std::max<int64_t>(timing->positions(), 1);
    output.samples = std::max<int64_t>(timing->samples(), 1);
    latency_ = std::max(latency_, saturating_add(timing->latency(), output.samples - 1));
  }
  if (outputs_.empty()) throw Error("the model has no outputs to write");
  if (path_.ends_with(".npy") && outputs_.size() > 1)
    throw Error(fmt::format("a .npy holds one array, but there are {}: write a .npz", outputs_.size()));
  if (ending_of(path_) != ".csv") return;
  const Output& first = outputs_.front();
  for (const Output& other : outputs_) {
    if (saturating_mul(other.rows, first.samples) == saturating_mul(first.rows, other.samples)) continue;
    throw Error(
        fmt::format("outputs {} and {} come at different rates: write a .npz, or keep one with --output",
                    tools::in_quotes(first.port.name), tools::in_quotes(other.port.name)));
  }
  csv_.emplace(path_);
}

void RowWriter::hold(Output& output, const ferrule_tensor& value, int64_t length) {
  const size_t element = ferrule_dtype_size(value.dtype);
  tools::Shape shape{1};
  tools::Shape strides{0};
  for (size_t axis = 0; axis < value.rank; ++axis) {
    const auto stride = static_cast<int64_t>(
        tools::byte_count(value.dtype, {value.shape + axis + 1, value.shape + value.rank}));
    const bool is_time = static_cast<int>(axis) == output.port.time_axis;
    (is_time ? shape.front() : shape.emplace_back()) = value.shape[axis];
    (is_time ? strides.front() : strides.emplace_back()) = stride;
  }
  tools::Array& held = output.held;
  if (held.shape.empty()) {
    held = {value.dtype, shape, {}};
    held.shape[0] = 0;
  }
  const int64_t wanted = ceil_div(saturating_mul(length, output.rows), output.samples) - output.rows_taken;
  shape[0] = std::min(shape[0], wanted);
  if (shape[0] <= 0) return;
  if (!std::equal(shape.begin() + 1, shape.end(), held.shape.begin() + 1)) {
    throw Error(fmt::format(
        "output {} changes its shape from {} to {}, so it makes no table", tools::in_quotes(output.port.name),
        tools::shape_text(std::span(held.shape).subspan(1)), tools::shape_text(std::span(shape).subspan(1))));
  }
  const size_t had = held.bytes.size();
  held.bytes.resize(had + tools::byte_count(value.dtype, shape));
  // The copy takes no more axes than a tensor can have, and the rows' axis may be one more.
  const size_t bytes = row_bytes(held);
  for (int64_t row = 0; bytes > 0 && row < shape[0]; ++row) {
    copy_to_row_major(static_cast<const std::byte*>(value.data) + row * strides[0],
                      std::span(shape).subspan(1), strides.data() + 1, element,
                      &held.bytes[had + static_cast<size_t>(row) * bytes]);
  }
  held.shape[0] += shape[0];
  output.rows_taken += shape[0];
}

void RowWriter::add(ferrule_instance* instance, int64_t length) {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    ferrule_tensor value{};
    detail::call(ferrule_instance_output, instance, i, &value);
    hold(outputs_[i], value, length);
  }
  if (!csv_) return;
  if (!std::exchange(has_header_, true)) write_header();
  write_complete_rows();
  if (text_.size() >= kTextBytesInWrite) write_text();
}

void RowWriter::write_header() {
  text_ = "seconds";
  for (const Output& output : outputs_) {
    const size_t cells = row_bytes(output.held) / ferrule_dtype_size(output.held.dtype);
    for (size_t i = 0; i < cells; ++i)
      text_ += ',' + csv_heading(cells == 1 ? output.port.name : fmt::format("{}[{}]", output.port.name, i));
  }
  text_ += '\n';
}

void RowWriter::write_complete_rows() {
  int64_t count = kInt64Max;
  for (const Output& output : outputs_) count = std::min(count, output.held.shape[0]);
  const auto samples = static_cast<double>(outputs_.front().samples);
  const double rows = static_cast<double>(outputs_.front().rows) * rate_;
  for (int64_t row = 0; row < count; ++row) {
    text_ += fmt::format("{}", static_cast<double>(rows_written_++) * samples / rows);
    for (const Output& output : outputs_) append_cells(output.held, static_cast<size_t>(row), text_);
    text_ += '\n';
  }
  for (Output& output : outputs_) {
    std::vector<std::byte>& bytes = output.held.bytes;
    bytes.erase(bytes.begin(), bytes.begin() + count * static_cast<int64_t>(row_bytes(output.held)));
    output.held.shape[0] -= count;
  }
}

void RowWriter::write_text() {
  csv_->append(std::as_bytes(std::span(text_)));
  text_.clear();
}

void RowWriter::commit() {
  if (csv_) {
    write_text();
    return csv_->commit();
  }
  std::vector<tools::NamedArray> arrays;
  for (Output& output : outputs_) arrays.push_back({output.port.name, std::move(output.held)});
  write_arrays(path_, arrays);
}

}  // namespace ferrule::cli

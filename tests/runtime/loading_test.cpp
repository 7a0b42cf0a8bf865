#include <cstdio>
#include <cstring>

#include "format/header.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;
using ::testing::HasSubstr;

std::vector<std::byte> small_file() {
  Model model;
  const Value x = model.input("x", {model.dimension("n", {1, 8}), 3});
  const Value total = model.input("total", {2});
  const Value y = softmax(matmul(x, model.noise({3, 2})), 0) + total;
  model.state(total, pick(y, 0, 0));
  model.output(conditional(
      pick(total, 0, 0) > 0, [&] { return Values{-y}; },
      [&] {
        return Values{concat({y, y}, 0)};
      })[0]);
  const Program program = model.compile();
  return {program.bytes().begin(), program.bytes().end()};
}

std::vector<double> answer(const Program& program) {
  Instance instance(program);
  return call(instance, {noise({2, 3})});
}

FileHeader header_of(const std::vector<std::byte>& file) {
  FileHeader header;
  std::memcpy(&header, file.data(), sizeof(header));
  return header;
}

TEST(Loading, TheSameModelGivesTheSameBytes) { EXPECT_EQ(small_file(), small_file()); }

TEST(Loading, FromMemoryAtAnyAlignmentAndFromInsideAFile) {
  const std::vector<std::byte> file = small_file();
  const std::vector<double> expected = answer(Program::load_memory(file));
  for (const size_t lead : {1, 64, 4099}) {
    std::vector<std::byte> bundle(lead);
    bundle.insert(bundle.end(), file.begin(), file.end());
    bundle.resize(bundle.size() + 10);
    EXPECT_EQ(answer(Program::load_memory(std::span(bundle).subspan(lead, file.size()))), expected);

    std::FILE* stored = std::tmpfile();
    std::fwrite(bundle.data(), 1, bundle.size(), stored);
    std::fflush(stored);
    const Program program = Program::load_descriptor(fileno(stored), lead, file.size());
    EXPECT_THAT(error_of([&] { Program::load_descriptor(fileno(stored), lead, bundle.size()); }),
                HasSubstr("too few"));
    std::fclose(stored);
    EXPECT_EQ(answer(program), expected);
  }
}

TEST(Loading, RefusesEveryChangedByteAndEveryCut) {
  std::vector<std::byte> file = small_file();
  for (size_t place = 0; place < file.size(); ++place) {
    EXPECT_NE(error_of([&] { Program::load_memory(std::span(file).first(place)); }), "") << place;
    file[place] ^= std::byte{0x10};
    EXPECT_NE(error_of([&] { Program::load_memory(file); }), "") << place;
    file[place] ^= std::byte{0x10};
  }
}

TEST(Loading, SaysWhenAFileIsNewer) {
  std::vector<std::byte> file = small_file();
  file[offsetof(FileHeader, version)] = std::byte{kFormatVersion + 1};
  EXPECT_THAT(error_of([&] { Program::load_memory(file); }), HasSubstr("newer than this runtime"));
}

TEST(Loading, ChecksWeightsOnlyAsAsked) {
  std::vector<std::byte> file = small_file();
  file[header_of(file).weights_offset] ^= std::byte{1};
  EXPECT_THAT(error_of([&] { Program::load_memory(file); }), HasSubstr("checksum of its weights"));
  ferrule_load_options options{sizeof(options)};
  options.weight_check = FERRULE_CHECK_NO_WEIGHTS;
  EXPECT_EQ(error_of([&] { Program::load_memory(file, &options); }), "");
}

/// Damage that a checksum cannot show. Such a program may give any answer, but must stay within its memory.
TEST(Loading, WrongMetadataUnderARightChecksumNeverCrashes) {
  const std::vector<std::byte> original = small_file();
  FileHeader header = header_of(original);
  const auto allocate = [](void*, size_t bytes, size_t alignment) -> void* {
    return bytes < (1 << 20) ? std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment)
                             : nullptr;
  };
  const ferrule_allocator modest{allocate, [](void*, void* memory, size_t) { std::free(memory); }, nullptr};
  const ferrule_load_options options{sizeof(options), &modest};
  size_t refused = 0;
  for (size_t place = sizeof(header); place < sizeof(header) + header.metadata_bytes; ++place) {
    for (const uint8_t change : {0x01, 0x08, 0x80}) {
      std::vector<std::byte> file = original;
      file[place] ^= std::byte{change};
      header.metadata_checksum =
          checksum(std::span(file).first(header.weights_offset).subspan(kChecksummedFrom));
      std::memcpy(file.data(), &header, sizeof(header));
      refused += error_of([&] { answer(Program::load_memory(file, &options)); }).empty() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, header.metadata_bytes / 2);
}

}  // namespace
}  // namespace ferrule::test

#include "ferrule/fixed_allocator.h"

#include <algorithm>
#include <random>

#include "support/graphs.h"

namespace ferrule::test {
namespace {

struct Piece {
  std::byte* data;
  size_t bytes;
  std::byte mark;
};

size_t largest_piece(const ferrule_allocator& allocator, size_t bytes) {
  for (; bytes > 0; --bytes) {
    if (void* memory = allocator.allocate(allocator.context, bytes, 1)) {
      allocator.release(allocator.context, memory, bytes);
      break;
    }
  }
  return bytes;
}

TEST(FixedAllocator, KeepsPiecesApartAndJoinsThemAgain) {
  std::mt19937 random(1);
  for (size_t misalignment = 0; misalignment < 17; ++misalignment) {
    std::vector<std::byte> storage(8192 + 2 * misalignment);
    const std::span buffer = std::span(storage).subspan(misalignment);
    const ferrule_allocator allocator = ferrule_fixed_allocator(buffer.data(), buffer.size());
    const size_t whole = largest_piece(allocator, buffer.size());
    ASSERT_GT(whole, buffer.size() - 64);

    std::vector<Piece> pieces;
    const auto release_any = [&] {
      std::swap(pieces[random() % pieces.size()], pieces.back());
      const Piece piece = pieces.back();
      pieces.pop_back();
      EXPECT_EQ(std::count(piece.data, piece.data + piece.bytes, piece.mark), piece.bytes);
      allocator.release(allocator.context, piece.data, piece.bytes);
    };
    int refusals = 0;
    for (int round = 0; round < 1000; ++round) {
      if (!pieces.empty() && random() % 5 < 2) release_any();
      const size_t bytes = random() % 300;
      const size_t alignment = size_t{1} << (random() % 9);
      auto* data = static_cast<std::byte*>(allocator.allocate(allocator.context, bytes, alignment));
      refusals += data == nullptr ? 1 : 0;
      if (data == nullptr) continue;
      ASSERT_EQ(reinterpret_cast<uintptr_t>(data) % alignment, 0U);
      ASSERT_TRUE(data >= buffer.data() && data + bytes <= buffer.data() + buffer.size());
      pieces.push_back({data, bytes, static_cast<std::byte>(round)});
      std::fill_n(data, bytes, pieces.back().mark);
    }
    EXPECT_GT(refusals, 0);
    while (!pieces.empty()) release_any();
    EXPECT_EQ(ferrule_fixed_allocator_in_use(&allocator), 0U);
    EXPECT_EQ(largest_piece(allocator, buffer.size()), whole);
  }
}

TEST(FixedAllocator, RefusesWhatCannotFit) {
  std::byte buffer[256];
  for (const ferrule_allocator& allocator :
       {ferrule_fixed_allocator(nullptr, 256), ferrule_fixed_allocator(buffer, 8)}) {
    EXPECT_EQ(allocator.allocate(allocator.context, 1, 1), nullptr);
    EXPECT_EQ(ferrule_fixed_allocator_peak(&allocator), 0U);
  }
  const ferrule_allocator allocator = ferrule_fixed_allocator(buffer, sizeof(buffer));
  for (const size_t bytes : {sizeof(buffer), SIZE_MAX / 2, SIZE_MAX - 20, SIZE_MAX})
    EXPECT_EQ(allocator.allocate(allocator.context, bytes, 64), nullptr);
}

TEST(FixedAllocator, ItsPeakIsExactlyEnoughForOneProgramAfterAnother) {
  Model model;
  model.output(ir::matmul(model.input("x", {2, 8}), model.noise({8, 16})));
  const Program compiled = model.compile();
  alignas(64) static std::byte buffer[1 << 16];
  const auto start = [&](const ferrule_allocator& allocator) {
    const ferrule_load_options options{.struct_size = sizeof(options), .allocator = &allocator};
    ferrule_program* program = nullptr;
    ferrule_instance* instance = nullptr;
    ferrule_code code = ferrule_program_load_memory(compiled.bytes().data(), compiled.bytes().size(),
                                                    &options, &program, nullptr);
    if (code == FERRULE_OK) code = ferrule_instance_create(program, nullptr, &instance, nullptr);
    ferrule_instance_destroy(instance);
    ferrule_program_destroy(program);
    EXPECT_EQ(ferrule_fixed_allocator_in_use(&allocator), 0U);
    return code;
  };
  const ferrule_allocator roomy = ferrule_fixed_allocator(buffer, sizeof(buffer));
  ASSERT_EQ(start(roomy), FERRULE_OK);
  const size_t peak = ferrule_fixed_allocator_peak(&roomy);

  const ferrule_allocator tight = ferrule_fixed_allocator(buffer, peak);
  for (int round = 0; round < 3; ++round) EXPECT_EQ(start(tight), FERRULE_OK);
  for (size_t bytes = 0; bytes < peak; bytes += 16)
    EXPECT_EQ(start(ferrule_fixed_allocator(buffer, bytes)), FERRULE_OUT_OF_MEMORY);
}

}  // namespace
}  // namespace ferrule::test

// The same elements in other places.
#include "import/aten/ops/places.h"

namespace ferrule::aten {
namespace {

Value flipped_along(Value x, int64_t axis) {
  return slice(x, axis, x.builder().max(x.extent(axis) - 1, 0), x.extent(axis), -1);
}

Item flip_axes(Call& c) {
  const Value self = c.tensor("self");
  Value x = with_an_axis(self);
  for (const int64_t axis : distinct_axes(x, c.integers("dims"))) x = flipped_along(x, axis);
  return reshape(x, self.shape());
}

template <int kAxis>
Item flip_axis(Call& c) {
  return flipped_along(c.tensor("self"), kAxis);
}

Item rot90(Call& c) {
  Value x = c.tensor("self");
  const Integers axes = distinct_axes(x, c.integers("dims", 2));
  const int64_t turns = (c.integer("k") % 4 + 4) % 4;
  if (turns == 1 || turns == 2) x = flipped_along(x, axes[1]);
  if (turns >= 2) x = flipped_along(x, axes[0]);
  ir::Order order = ir::row_major(x.shape().size());
  if (turns % 2 == 1) std::iter_swap(order.begin() + axes[0], order.begin() + axes[1]);
  return transpose(x, order);
}

Value rolled_along(Value x, int64_t axis, const Size& shift) {
  const Size& extent = x.extent(axis);
  const Size period = x.builder().max(extent, 1);
  const Size moved = shift - floor_div(shift, period) * period;
  return ir::concat({slice(x, axis, extent - moved, moved), slice(x, axis, 0, extent - moved)}, axis);
}

Item roll_axes(Call& c) {
  const Value self = c.tensor("self");
  const Integers axes = c.integers("dims");
  if (axes.empty()) return reshape(rolled_along(as_flat(self), 0, c.sizes("shifts", 1)[0]), self.shape());
  const Shape shifts = c.sizes("shifts");
  if (shifts.size() != axes.size()) fail("there are {} shifts for {} axes", shifts.size(), axes.size());
  Value x = self;
  for (size_t i = 0; i < axes.size(); ++i) x = rolled_along(x, axes[i], shifts[i]);
  return x;
}

Size positive_size(Call& c, std::string_view name) {
  Size size = c.size(name);
  c.builder().require(less(0, size), fmt::format("{} must be positive, but is {{}}", name), {size});
  return size;
}

/// Splits the last three axes of `x` into `split`, puts those in `order`, and joins them into `joined`.
Value shuffled_pixels(Value x, const Shape& split, const ir::Order& order, const Shape& joined) {
  const Shape leading = extents(x, 0, x.rank() - 3);
  return reshape(transpose(reshape(x, join({product(leading)}, split)), order), join(leading, joined));
}

Item pixel_shuffle(Call& c) {
  const Value x = c.tensor("self");
  require_least_rank(x, 3, "the input");
  const Size side = positive_size(c, "upscale_factor");
  const Size channels =
      divide_evenly(c.builder(), x.extent(-3), side * side, "{} channels do not fill blocks of {}");
  return shuffled_pixels(x, {channels, side, side, x.extent(-2), x.extent(-1)}, {0, 1, 4, 2, 5, 3},
                         {channels, x.extent(-2) * side, x.extent(-1) * side});
}

Item pixel_unshuffle(Call& c) {
  const Value x = c.tensor("self");
  require_least_rank(x, 3, "the input");
  const Size side = positive_size(c, "downscale_factor");
  const Size height = divide_evenly(c.builder(), x.extent(-2), side, "the height {} is not a multiple of {}");
  const Size width = divide_evenly(c.builder(), x.extent(-1), side, "the width {} is not a multiple of {}");
  return shuffled_pixels(x, {x.extent(-3), height, side, width, side}, {0, 1, 3, 5, 2, 4},
                         {x.extent(-3) * side * side, height, width});
}

Item channel_shuffle(Call& c) {
  const Value x = c.tensor("self");
  require_least_rank(x, 3, "the input");
  const Size groups = positive_size(c, "groups");
  const Size each = divide_evenly(c.builder(), x.extent(1), groups, "{} channels do not make {} groups");
  return reshape(move_axis(reshape(x, replacing_axis(x, 1, {groups, each})), 1, 2), x.shape());
}

SlidingBlocks blocks_over(Call& c, const Shape& image) {
  SlidingBlocks blocks{image,
                       c.sizes("kernel_size", 2),
                       {},
                       c.integers("stride", 2),
                       c.integers("dilation", 2),
                       c.integers("padding", 2)};
  for (size_t i = 0; i < 2; ++i) {
    if (blocks.block[i].range().min < 1 || blocks.strides[i] < 1 || blocks.dilations[i] < 1 ||
        blocks.pads[i] < 0)
      fail("the kernel, the stride and the dilation must be positive, and the padding not negative");
    const Size padded = image[i] + Size(2) * blocks.pads[i];
    const Size span = (blocks.block[i] - 1) * blocks.dilations[i] + 1;
    c.builder().require_nonnegative(padded - span, "a block of {} does not fit an axis of {}",
                                    {span, padded});
    blocks.counts.push_back(floor_div(padded - span, blocks.strides[i]) + 1);
  }
  blocks.pads = {blocks.pads[0], blocks.pads[1], blocks.pads[0], blocks.pads[1]};
  return blocks;
}

Item image_to_columns(Call& c) {
  const Value self = c.tensor("self");
  Value x = self.rank() == 3 ? unsqueeze(self, {0}) : self;
  require_rank(x, 4, "a batch of images");
  const SlidingBlocks blocks = blocks_over(c, extents(x, 2, 4));
  const Shape padding{0, 0, blocks.pads[0], blocks.pads[1]};
  x = pad(x, padding, padding);
  for (size_t i = 0; i < 2; ++i)
    x = windows_of(x, static_cast<int>(2 + i), blocks.block[i], blocks.strides[i], blocks.dilations[i]);
  return reshape(
      transpose(x, {0, 1, 4, 5, 2, 3}),
      join(extents(self, 0, self.rank() - 3), {x.extent(1) * product(blocks.block), product(blocks.counts)}));
}

Item columns_to_image(Call& c) {
  const Value self = c.tensor("self");
  const Value x = self.rank() == 2 ? unsqueeze(self, {0}) : self;
  require_rank(x, 3, "a batch of columns");
  const Value images = add_up_blocks(x, blocks_over(c, c.sizes("output_size", 2)));
  return self.rank() == 2 ? squeeze(images, {0}) : images;
}

constexpr Row kRearrangementRows[] = {
    {"aten::flip(Tensor self, int[] dims)", flip_axes},
    {"aten::flipud(Tensor self)", flip_axis<0>},
    {"aten::fliplr(Tensor self)", flip_axis<1>},
    {"aten::rot90(Tensor self, int k=1, int[] dims=[0, 1])", rot90},
    {"aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[])", roll_axes},
    {"aten::pixel_shuffle(Tensor self, int upscale_factor)", pixel_shuffle},
    {"aten::pixel_unshuffle(Tensor self, int downscale_factor)", pixel_unshuffle},
    {"aten::channel_shuffle(Tensor self, SymInt groups)", channel_shuffle},
    {"aten::native_channel_shuffle(Tensor self, SymInt groups)", channel_shuffle},
    {"aten::im2col(Tensor self, int[2] kernel_size, int[2] dilation, int[2] padding, int[2] stride)",
     image_to_columns},
    {"aten::col2im(Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, "
     "int[2] stride)",
     columns_to_image},
};

}  // namespace

extern constexpr Family kRearrangementFamily{"Flips, rolls and shuffles", kRearrangementRows};

}  // namespace ferrule::aten

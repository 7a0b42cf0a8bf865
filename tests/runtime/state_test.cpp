// State that is updated in place, against the same graph with its state passed in and out.
#include <random>

#include "compile/writer.h"
#include "format/file.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Builds the next value of the state from the block, and the state from its shape.
struct Recipe {
  const char* name;
  fb::StateUpdate update;
  bool grows;
  Value (*next)(Value state, Value block, Value row);
};

const Recipe kRecipes[] = {
    {"slides", fb::StateUpdate::Append, false,
     [](Value state, Value block, Value) {
       return slice(concat({state, block * 2}, 2), 2, block.extent(2), 5);
     }},
    {"grows", fb::StateUpdate::Append, true,
     [](Value state, Value block, Value) {
       return concat({state, block, block + 1}, 2);
     }},
    {"keeps_a_remainder", fb::StateUpdate::Append, true,
     [](Value state, Value block, Value) {
       const Value all = concat({state, block}, 2);
       const Size used = floor_div(all.extent(2), 7) * 7;
       return slice(all, 2, used, all.extent(2) - used);
     }},
    {"is_patched", fb::StateUpdate::Patch, false,
     [](Value state, Value block, Value row) {
       const Value sums = reduce(ReduceKind::kSum, block, {2}, false);
       return transpose(scatter(transpose(state, {2, 0, 1}), unsqueeze(sums, {0}), {row}, ScatterKind::kAdd),
                        {1, 2, 0});
     }},
    {"is_patched_with_itself", fb::StateUpdate::Patch, false,
     [](Value state, Value, Value row) {
       const Value rows = reshape(state, {6, 5});
       return reshape(scatter(rows, slice(rows, 0, 0, 2), {concat({row + 1, row}, 0)}), state.shape());
     }},
    {"never_changes", fb::StateUpdate::Patch, false, [](Value state, Value, Value) { return state; }},
    {"is_prepended_to", fb::StateUpdate::Swap, false,
     [](Value state, Value block, Value) {
       return slice(concat({block, state}, 2), 2, 0, 5);
     }},
};

/// The last step fails if `late` is out of range, when the state's update has already run.
void build(Model& model, const Recipe& recipe, int64_t most, bool holds_state) {
  const Value block = model.input("block", {2, 3, model.dimension("length", {0, most})});
  const Value row = model.input("row", {1}, DType::kInt64);
  const Value late = model.input("late", {1}, DType::kInt64);
  const Value state = model.input(
      "state", {2, 3, recipe.grows ? model.dimension("past", {0, saturating_mul(most, 400)}) : Size(5)});
  const Value next = recipe.next(state, block, row);
  model.output(gather(
      reduce(ReduceKind::kSum, next, {2}, false) + reduce(ReduceKind::kSum, state, {2}, false), late, 1));
  if (holds_state) {
    model.state(state, next);
  } else {
    model.output(next);
  }
}

Program program_of(const Recipe& recipe, int64_t most, bool holds_state) {
  Model model;
  build(model, recipe, most, holds_state);
  return model.compile();
}

const fb::Method& stored_method(const Program& program) {
  File file;
  Status status;
  EXPECT_TRUE(open_file(program.bytes(), FERRULE_CHECK_ALL_WEIGHTS, file, status));
  return *file.metadata->methods()->Get(0);
}

Tensor tensor_of(const ferrule_tensor& value) {
  return Tensor::from_reals(values_of(value), {value.shape, value.shape + value.rank});
}

/// Calls, failed calls, and moves of the state, at random.
void follow(const Recipe& recipe, int64_t most, Instance& subject,
            const std::function<Instance&()>& pick_method) {
  Instance plain(program_of(recipe, most, false));
  const Tensor zeros = Tensor::from_reals({0}, {}).broadcast({2, 3, recipe.grows ? 0 : 5}).dense();
  Tensor expected = zeros;
  std::mt19937 random(1);
  for (int turn = 0; turn < 150; ++turn) {
    const auto draw = [&](int64_t count) {
      return static_cast<int64_t>(random() % static_cast<uint32_t>(count));
    };
    std::vector<Tensor> inputs{noise({2, 3, draw(10)}, turn), integers({draw(5)}), integers({draw(3)})};
    const int64_t event = draw(40);
    if (event < 6) {
      inputs[2] = integers({3});
      EXPECT_THAT(error_of([&] { call(pick_method(), inputs); }), HasSubstr("index"));
    } else if (event == 6) {
      subject.reset();
      expected = zeros;
    } else if (event < 9) {
      expected = noise({2, 3, recipe.grows ? draw(7) : 5}, turn);
      subject.set_state(0, view_of(expected));
    } else if (event < 12) {
      subject.set_state(0, subject.state(0));
    } else if (event < 15) {
      const std::vector<std::byte> saved = subject.save_state();
      call(pick_method(), inputs);
      subject.restore_state(saved);
    } else {
      const std::vector<double> got = call(pick_method(), inputs);
      inputs.push_back(expected);
      call(plain, inputs);
      expected = tensor_of(plain.output(1));
      ASSERT_THAT(got, ::testing::Pointwise(::testing::DoubleNear(1e-2), values_of(plain.output(0))))
          << "turn " << turn;
    }
    if (event % 3 == 0) {
      ASSERT_THAT(values_of(subject.state(0)), IsCloseTo(expected.reals())) << "turn " << turn;
    }
  }
}

TEST(State, InPlaceEqualsPassedInAndOut) {
  for (const Recipe& recipe : kRecipes) {
    for (const int64_t most : {int64_t{9}, kInt64Max}) {
      SCOPED_TRACE(fmt::format("{} up to {}", recipe.name, most));
      Instance instance(program_of(recipe, most, true));
      EXPECT_EQ(stored_method(instance.program()).states()->Get(0)->update(), recipe.update);
      follow(recipe, most, instance, [&]() -> Instance& { return instance; });
    }
  }
}

TEST(State, MethodsThatShareItMayUpdateItDifferently) {
  for (const Recipe& recipe : kRecipes) {
    SCOPED_TRACE(recipe.name);
    Recipe swapping = recipe;
    // A copy at the end hides the update's form.
    static const Recipe* hidden = nullptr;
    hidden = &recipe;
    swapping.next = [](Value state, Value block, Value row) {
      return -(-hidden->next(state, block, row) * 2) * 0.5;
    };
    Draft draft;
    for (const Recipe* each : {&recipe, static_cast<const Recipe*>(&swapping)}) {
      Model model(each == &recipe ? "in_place" : "swapping");
      build(model, *each, 9, true);
      add_method(model.finish(), {.optimize = false}, draft);
    }
    EXPECT_EQ(draft.methods[1]->states[0]->update, fb::StateUpdate::Swap);
    const Program program = load_draft(std::move(draft), nullptr);
    const auto state = make_state(program);
    Instance in_place(program, {.state = state});
    Instance other(program, {.method = 1, .state = state});
    int calls = 0;
    follow(recipe, 9, in_place, [&]() -> Instance& { return ++calls % 7 < 5 ? in_place : other; });
  }
}

TEST(State, ACacheIsAppendedToWithoutAStepThatCopiesIt) {
  Model model;
  const Value token = model.input("token", {1, 2, 1, 16});
  const Value cache = model.input("cache", {1, 2, model.dimension("past", {0, 100}), 16});
  const Value keys = concat({cache, exp(token)}, 2);
  model.output(attention(token, keys, keys, {}, 1));
  model.state(cache, keys);
  Instance instance(model.compile());
  std::vector<std::string> kernels;
  instance.observe(
      [](void* list, const ferrule_step_event* event) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(event->kernel);
      },
      &kernels);
  call(instance, {noise({1, 2, 1, 16})});
  EXPECT_THAT(kernels, ElementsAre(::testing::Ne("Copy"), "Attention"));
}

Program counter(double step) {
  Model model;
  const Value x = model.input("x", {model.dimension("batch"), 2});
  const Value count = model.input("count", x.shape());
  model.output(count);
  model.state(count, count + x * step);
  model.graph.states[0].initial = floats({10, 20});
  return model.compile();
}

TEST(State, StartsFromItsInitialValueAtAnyBatch) {
  Instance instance(counter(1));
  EXPECT_THAT(values_of(instance.state(0)), ElementsAre(10, 20));
  const Tensor ones = Tensor::from_reals({1, 1, 1, 1}, {2, 2});
  EXPECT_THAT(call(instance, {ones}), ElementsAre(10, 20, 10, 20));
  EXPECT_THAT(call(instance, {ones}), ElementsAre(11, 21, 11, 21));
  instance.reset();
  const std::vector<std::byte> fresh = instance.save_state();
  call(instance, {ones});
  instance.restore_state(fresh);
  EXPECT_THAT(call(instance, {noise({3, 2})}), ElementsAre(10, 20, 10, 20, 10, 20));
}

TEST(State, OnlyWhatThisProgramSavedIsRestored) {
  Instance instance(counter(1));
  call(instance, {Tensor::from_reals({1, 1}, {1, 2})});
  const std::vector<std::byte> saved = instance.save_state();
  call(instance, {Tensor::from_reals({1, 1}, {1, 2})});
  EXPECT_THAT(error_of([&] { Instance(counter(2)).restore_state(saved); }), HasSubstr("another program"));
  for (size_t i = 0; i < saved.size(); ++i) {
    std::vector<std::byte> damaged = saved;
    damaged[i] ^= std::byte{4};
    EXPECT_THAT(error_of([&] { instance.restore_state(damaged); }), HasSubstr("saved state")) << "byte " << i;
    EXPECT_THAT(error_of([&] {
                  instance.restore_state({saved.data(), i});
                }),
                HasSubstr("saved state"))
        << i << " bytes";
  }
  EXPECT_THAT(values_of(instance.state(0)), ElementsAre(12, 22));

  std::vector<std::byte> small(saved.size() - 1);
  size_t needed = 0;
  EXPECT_EQ(ferrule_instance_save_state(instance.get(), small.data(), small.size(), &needed, nullptr),
            FERRULE_INVALID_ARGUMENT);
  EXPECT_EQ(needed, saved.size());
}

}  // namespace
}  // namespace ferrule::test

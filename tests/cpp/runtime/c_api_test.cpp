#include "tenloom/c_api.h"

#include "runtime_support.h"
#include "tenloom/function.h"
#include "tenloom/params.h"

namespace tenloom::testing {
namespace {

int count_characters(void* self, const TenloomValue* args, int32_t count, TenloomValue* result) {
  if (count != 1 || !TenloomAsText(args)) return TenloomFail("TypeError", "expected one string");
  result->tag = kTenloomInt;
  result->as.integer = *static_cast<int*>(self) + std::ssize(std::string_view(TenloomAsText(args)));
  return 0;
}

TEST(Registry, ServesCAndCppAlike) {
  int state = 100;
  const auto release = [](void* self) { *static_cast<int*>(self) = 0; };
  ASSERT_EQ(TenloomRegisterGlobal("test.c", count_characters, &state, release, 0), 0);
  EXPECT_EQ((*get_global("test.c"))("abc").as_int(), 103);
  EXPECT_ERROR((*get_global("test.c"))(1.5), "TypeError: expected one string");
  EXPECT_TRUE(remove_global("test.c"));
  EXPECT_EQ(state, 0);

  register_global("test.cpp",
                  Function::create([](Args args) { return Any(concat(args[0].as_int(), '!')); }));
  TenloomValue function;
  TenloomValue result;
  ASSERT_EQ(TenloomGetGlobal("test.cpp", &function), 0);
  ASSERT_EQ(TenloomCall(&function, &Any(5).raw(), 1, &result), 0);
  EXPECT_STREQ(TenloomAsText(&result), "5!");
  TenloomRelease(&result);
  EXPECT_EQ(TenloomCall(&function, &Any("text").raw(), 1, &result), -1);
  EXPECT_STREQ(TenloomErrorKind(), "TypeError");
  EXPECT_STREQ(TenloomErrorMessage(), "expected int, got str");
  TenloomRelease(&function);
  remove_global("test.cpp");
}

TEST(CApi, RefusesNullsAndWrongKinds) {
  TenloomValue value{};
  EXPECT_EQ(TenloomGetGlobal(nullptr, &value), -1);
  EXPECT_EQ(TenloomLoadModule("missing.so", nullptr), -1);
  EXPECT_EQ(TenloomRegisterGlobal("test.null", nullptr, nullptr, nullptr, 0), -1);
  TenloomValue result;
  EXPECT_EQ(TenloomCall(&value, nullptr, 0, &result), -1);
  EXPECT_STREQ(TenloomErrorMessage(), "expected Function, got None");
}

TEST(Params, NoDamagedByteIsWorseThanAnError) {
  std::vector<int32_t> values{1, 2, 3, 4, 5, 6};
  const std::string whole =
      save_params({{"a", over(values, kInt32, {2, 3})}, {"b", Tensor::empty({0}, kBool)}});
  EXPECT_EQ(save_params(load_params(whole)), whole);
  size_t refused = 0;
  for (size_t i = 0; i < whole.size(); ++i) {
    for (const int flipped : {0x01, 0x40, 0x80}) {
      std::string damaged = whole;
      damaged[i] = static_cast<char>(damaged[i] ^ flipped);
      refused +=
          error_of([&] { load_params(damaged); }).starts_with("ValueError: cannot read") ? 1 : 0;
    }
  }
  EXPECT_GT(refused, whole.size());
}

}  // namespace
}  // namespace tenloom::testing

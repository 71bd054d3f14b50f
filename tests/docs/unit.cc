// A library's own test, which calls it.
#include <gtest/gtest.h>

extern "C" int ncclAllReduce();

TEST(Ring, Reduces) { EXPECT_GT(ncclAllReduce(), 0); }

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  return RUN_ALL_TESTS();
}
